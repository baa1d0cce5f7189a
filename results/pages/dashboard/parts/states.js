// The statuses, verdicts and marks: their words, their colours, and which is worse.
"use strict";

const FAILURES = ["wrong", "error", "timeout", "oom"];

// Worst first, each with its word and its tone.
const STATES = new Map([
  ["overdue", ["overdue", "bad"]],
  ["incomplete", ["incomplete run", "bad"]],
  ["wrong", ["wrong", "bad"]],
  ["regressed", ["regressed", "bad"]],
  ["error", ["error", "bad"]],
  ["timeout", ["timeout", "bad"]],
  ["oom", ["out of memory", "bad"]],
  ["unsure", ["unsure", "warn"]],
  ["unchecked", ["unchecked", "warn"]],
  ["lost baseline", ["lost baseline", "warn"]],
  ["skipped", ["skipped", "warn"]],
  ["gone", ["gone", "warn"]],
  ["missed", ["no run", "warn"]],
  ["baseline_moved", ["baseline moved", "note"]],
  ["machine_moved", ["machine moved", "note"]],
  ["improved", ["improved", "good"]],
]);

const wordFor = (state) => STATES.get(state)?.[0] ?? state;
const toneOf = (state) => STATES.get(state)?.[1] ?? "plain";
const badge = (state, tone = toneOf(state)) => el("span", { class: `badge ${tone}` }, wordFor(state));
const severityOf = (state) => (STATES.has(state) ? [...STATES.keys()].indexOf(state) : STATES.size);

// What a mark means, by its last words, and whether it casts doubt on the figures.
const MARKS = [
  ["host-bound", "The host takes longer to launch it than the device takes to run it.", false],
  ["in L2", "Faster than memory allows, by no more than the L2 cache explains.", false],
  ["wall time", "Timed by the host's clock.", false],
  ["skipped", "This baseline did not run, so the ratio is against the others.", true],
  ["failed", "This baseline failed, so the ratio is against the others.", true],
  ["unchecked", "Its result was not checked.", true],
  ["disturbed", "A neighbour or a falling clock disturbed its timing.", true],
  ["past limit", "Faster than the card can be.", true],
];

function tags(texts) {
  const tag = (text) => {
    const [, title, castsDoubt] = MARKS.find(([ending]) => text.endsWith(ending)) ?? [];
    return el("span", { class: castsDoubt ? "tag warn" : "tag", title }, text);
  };
  return joined(texts.map(tag), " ");
}

// What a row is when the judge has found nothing about it.
const quietStateOf = (row) => (row.status === "ok" ? (row.verdict ?? "ok") : row.status);
const statesOf = (row) => (row.findings.length ? row.findings.map((finding) => finding.state) : [quietStateOf(row)]);

// One for each state, though several metrics may be in it.
const firstOfEachState = (row) => grouped(row.findings, ({ state }) => state).map(([first]) => first);

function badgesOf(row) {
  return row.findings.length ? joined(firstOfEachState(row).map(findingBadge), " ") : badge(quietStateOf(row), "plain");
}

// What a reader must know before believing the row's numbers.
function marksOf(row) {
  const marks = [
    ...row.marks.filter((mark) => !statesOf(row).includes(mark)),
    row.family.comparesDevices && "compares devices",
    row.run !== row.device.lastRun && `as of ${minute(row.run.at)}`,
  ];
  return marks.filter(Boolean);
}

// The same for several rows: "host-bound" if all are, and otherwise "3 host-bound".
function sharedMarksOf(rows) {
  const groups = grouped(rows.flatMap(marksOf), (mark) => mark);
  return groups.map((same) => (same.length < rows.length ? `${same.length} ${same[0]}` : same[0]));
}
