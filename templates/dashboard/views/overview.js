// The first screen: the news, and for each device a picture of how its families stand.
"use strict";

const TREND_DAYS = 30;

function overviewView(site, options) {
  const devices = options.gpu ? [findDevice(site, options.gpu)] : site.devices;
  const stories = storiesOf(devices);
  const troubleFirst = distinct([...stories.map((story) => story.device), ...devices]);
  const scale = spreadScale(site.rows.filter(isAgainstPeer).map((row) => row.ratio));
  const content = [
    heading("Overview", pageLinks(devices)),
    stories.length ? newsCard(stories, devices) : el("p", { id: "news" }, "No failures, and no moves to report."),
    troubleFirst.map((device) => deviceCard(device, scale)),
    hint(
      "A ratio is the fastest correct baseline's time over ours, so above 1 we are faster. Each dot is a row, " +
        "and the bar is their geometric mean. A trend is in speed, and leaves out what a change of rows does to the mean.",
    ),
  ];
  return { title: "Overview", content };
}

// Whether its ratio is a win or a loss.
const isAgainstPeer = (row) => Boolean(row.ratio) && !row.family.comparesDevices;

function deviceCard(device, scale) {
  const run = device.lastRun;
  const measured = run.backfilled ? "Backfilled, with the commit of" : "Last run";
  const origin = run.importedFrom ? `Imported from ${run.importedFrom}, dated` : measured;
  const ran = device.families.flatMap((family) => grouped(family.rows, (row) => [row.mode, row.impl]));
  const lines = ran.filter((rows) => rows.some((row) => row.status !== "skipped"));
  return card(
    null,
    device.name,
    line(joined([quiet(`${origin} ${minute(run.at)}`), ...(run.sources ?? []).map(describeSource)], " · ")),
    line(tally(device)),
    lines.length && el("div", { class: "families" }, familiesTable(device, lines, scale)),
  );
}

// Every row is counted, so that a quiet morning is told from an empty one.
function tally(device) {
  const tableLink = (options, text) => link(address({ view: "table", gpu: device.name, ...options }), text);
  const stateOf = (row) => (row.run === device.lastRun ? wordFor(statesOf(row)[0]) : "from earlier runs");
  const states = sorted(grouped(device.rows, stateOf), (rows) => -rows.length);
  const compared = device.rows.filter(isAgainstPeer);
  const behind = compared.filter((row) => row.behind).length;
  return [
    tableLink({}, counted(device.rows.length, "row")),
    states.length && `: ${states.map((rows) => `${rows.length} ${stateOf(rows[0])}`).join(", ")}. `,
    compared.length && [
      `${compared.length - behind} match or beat their baseline, and `,
      tableLink({ show: "behind" }, `${behind} do not`),
      ".",
    ],
  ];
}

// Each of `lines` holds the rows of one family, mode and candidate.
function familiesTable(device, lines, scale) {
  const hasPast = device.runs.length > 1 || device.rows.some((row) => row.verdict && row.verdict !== "new");
  const runs = hasPast && loadRuns(device, startOf(TREND_DAYS, device.lastRun));
  const columns = [
    { title: "Family", kind: "name", cell: familyCell },
    { title: "Mean", kind: "number", cell: (rows) => meanOf(rows) && bold(ratioText(meanOf(rows))) },
    { title: "Rows", kind: "picture", cell: (rows) => spreadCell(rows, scale) },
    { title: "Worst row", kind: "worst", cell: worstCell },
    device.rows.some((row) => row.share) && { title: "Of ceiling", kind: "number ceiling", cell: bestShareCell },
    hasPast && { title: `${TREND_DAYS} days`, kind: "trend", cell: (rows) => trendCell(rows, runs) },
  ];
  return table(columns.filter(Boolean), lines, spreadHead(scale));
}

function meanOf([{ family, mode, impl }]) {
  return family.means.find((mean) => mean[0] === mode && mean[1] === impl)?.[2];
}

// Who is measured against whom.
function sidesOf(rows) {
  const baselines = distinct(rows.map(({ baseline }) => baseline).filter(Boolean));
  const paths = distinct(rows.map(({ path }) => path).filter(Boolean));
  const ours = paths.length === 1 ? `${rows[0].impl} (${paths[0]})` : rows[0].impl;
  return baselines.length ? `${ours} against ${baselines.join(", ")}` : ours;
}

function familyCell(rows) {
  const [row] = rows;
  const findings = rows.flatMap(firstOfEachState);
  const kinds = grouped(sorted(findings, rankOf), ({ state, known }) => [state, !known]);
  const count = (same) => filledIn(findingBadge(same[0]), {}, [` ${same.length}`]);
  return [
    line(
      joined(
        [
          link(familyAddress(row), bold(configOf({ ...row, config: row.kernel }))),
          ...kinds.map(count),
          tags(sharedMarksOf(rows)),
        ],
        " ",
      ),
    ),
    hint(sidesOf(rows)),
  ];
}

function spreadCell(rows, scale) {
  const dots = rows.filter(isAgainstPeer).map((row) => ({ ratio: row.ratio, name: row.config, href: rowAddress(row) }));
  if (dots.length) return spread(dots, meanOf(rows), scale);
  return quiet(rows[0].family.comparesDevices ? "A ratio of two devices is no win or loss" : "No ratio to a baseline");
}

function bestShareCell(rows) {
  const shares = rows.map((row) => row.share).filter(Boolean);
  return shares.length && [quiet("up to "), shareText(greatest(shares))];
}

function worstCell(rows) {
  const [worst] = sorted(rows.filter(isAgainstPeer), (row) => row.ratio);
  const ratio = worst && el("b", { class: worst.behind ? "slower" : null }, ratioText(worst.ratio));
  return worst && [ratio, " ", el("a", { href: rowAddress(worst), title: worst.config }, worst.config)];
}

// Filled in once history has loaded. Where there is no baseline and so no ratio, it follows the time.
function trendCell(rows, loadingRuns) {
  const cell = el("div", {});
  const of = rows.some(isAgainstPeer) ? "ratio" : "time";
  const fill = (runs) => {
    const nights = relativeSpeeds(meansOf(runs, rows[0], of), of === "ratio" ? 1 : -1);
    if (nights.length < 2) return cell.append(quiet(counted(nights.length, "night")));
    const lines = stretches(nights, Boolean, (a, b) => a.rows === b.rows);
    const isComparable = distinct(nights.map((night) => night.rows)).length < nights.length;
    cell.append(
      sparkline(lines.map((each) => each.map((night) => [Date.parse(night.run.at), night.speed]))),
      el("span", { title: `Since ${day(nights[0].run.at)}` }, isComparable && percentText(nights.at(-1).speed - 1)),
    );
  };
  loadingRuns.then(fill, () => cell.append(quiet("not loaded")));
  return cell;
}

// Each night's speed, from 1. A mean of rows that have not been together before goes on from the night before.
function relativeSpeeds(means, power) {
  const factors = new Map();
  let speed = 1;
  return means.map((night) => {
    if (!factors.has(night.rows)) factors.set(night.rows, speed / night.mean ** power);
    speed = factors.get(night.rows) * night.mean ** power;
    return { ...night, speed };
  });
}
