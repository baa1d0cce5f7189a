// What needs attention on any device, worst first. Rows that share a cause are told together.
"use strict";

const OVERDUE_AFTER_HOURS = 12; // A run takes time, and is published only once it ends.
const MOST_ROWS = 4; // in one story, before the rest are folded
const MOST_STORIES = 6;

// Each story has a `device`, a `rank` and a `draw` function.
function storiesOf(devices) {
  const stories = devices.flatMap((device) => [...runStories(device), ...rowStories(device)]);
  return sorted(stories, (story) => story.rank);
}

function runStories(device) {
  const { problems = [], missed = [] } = device.lastRun;
  const hoursLate = (Date.now() - Date.parse(device.nextDue)) / HOUR_MS;
  const late = hoursLate < 48 ? `${Math.floor(hoursLate)} hours` : `${Math.floor(hoursLate / 24)} days`;
  const ran = device.rows.some((row) => row.run === device.lastRun && row.status !== "skipped");
  const dates = missed.length > 3 ? `${minute(missed[0])} to ${minute(missed.at(-1))}` : missed.map(minute).join(", ");
  const said = [
    hoursLate > OVERDUE_AFTER_HOURS && [
      "overdue",
      `A run was due ${minute(device.nextDue)}, ${late} ago, and this page does not have it.`,
    ],
    ...problems.map((problem) => ["incomplete", problem]),
    !ran && !problems.length && ["incomplete", "No candidate was timed."],
    missed.length && ["missed", `${counted(missed.length, "scheduled run")} missed before this one: ${dates}.`],
  ];
  return said
    .filter(Boolean)
    .map(([state, text]) => ({
      device,
      rank: rankOf({ state, isNew: true }),
      draw: (where) => [el("div", {}, badge(state)), el("div", {}, line(text, " ", where))],
    }));
}

function rowStories(device) {
  const cases = [...device.rows, ...device.gone].flatMap((row) => row.findings.map((finding) => ({ row, finding })));
  const stepKey = (step) => [step.run, step.firstBad ?? [step.cause, step.commits, step.changed]];
  const causeOf = ({ finding }) => [finding.state, finding.known, finding.steps.map(stepKey)];
  const ranked = sorted(cases, ({ finding }) => rankOf(finding));
  return grouped(ranked, causeOf).map((same) => ({
    device,
    rank: rankOf(same[0].finding),
    draw: (where) => [el("div", {}, findingBadge(same[0].finding)), el("div", {}, rowStory(same, device, where))],
  }));
}

function rowStory(cases, device, where) {
  const [{ finding }] = cases;
  const blames = finding.steps.map((step) => {
    const blame = blameOf(step, device);
    return blame.length && line(finding.steps.length > 1 && `${day(step.at)}: `, blame);
  });
  const remarks = distinct(cases.map(remarkOf));
  const isShared = cases.length > 1 && remarks.length === 1;
  const list = (some) =>
    el(
      "ul",
      {},
      some.map((each) => caseItem(each, !isShared && remarkOf(each))),
    );
  const shown = cases.length > MOST_ROWS + 1 ? cases.slice(0, MOST_ROWS) : cases;
  const rest = cases.slice(shown.length);
  const count = counted(distinct(cases.map(({ row }) => row)).length, "row");
  return [
    line(joined([bold(count), sinceOf(finding, device), where], " ")),
    finding.known && line(`Known: ${finding.known}`),
    blames,
    isShared && line(quiet(remarks)),
    list(shown),
    rest.length && folded(`${rest.length} more`, list(rest)),
  ];
}

function remarkOf({ finding }) {
  const { why, reason } = finding.steps.at(-1);
  return withMicroSign(why ? `Why: ${why}` : reason);
}

function caseItem({ row, finding }, remark) {
  const size = sizeOf(finding, row.device);
  const name = row.gone ? nameOf(row) : rowLink(row);
  return el("li", {}, joined([size && el("b", { class: toneOf(finding.state) }, size), name, quiet(remark)], " "));
}

function newsCard(stories, devices) {
  const item = (story) =>
    el("li", { class: "story" }, story.draw(devices.length > 1 && quiet(`on ${story.device.name}`)));
  const rest = stories.slice(MOST_STORIES);
  const states = (nodes) => distinct(nodes.map((node) => node.querySelector(".badge").textContent)).join(", ");
  const hidden = rest.map(item);
  return card(
    "news",
    "News",
    el("ul", {}, stories.slice(0, MOST_STORIES).map(item)),
    rest.length && folded(`${rest.length} more: ${states(hidden)}`, el("ul", {}, hidden)),
  );
}
