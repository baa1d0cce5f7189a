// Past nights, from the files of only those quarters that a view needs.
"use strict";

const PERIODS = [
  ["30", "30 days"],
  ["90", "90 days"],
  ["365", "A year"],
  ["all", "All"],
];
const USUAL_PERIOD = "90";

const periodOf = (options) => (PERIODS.some(([days]) => days === options.days) ? options.days : USUAL_PERIOD);
const periodTabs = (period) => tabs("Period", "days", PERIODS, period);
const noHistory = (error) => notice(`The history cannot be shown: ${error.message}.`);
const quarterOf = (at) => `${at.slice(0, 4)}-Q${Math.ceil(at.slice(5, 7) / 3)}`;

// When the period that ends with `run` begins.
const startOf = (period, run) =>
  period === "all" ? "0000-01" : new Date(Date.parse(run.at) - period * DAY_MS).toISOString();

// `owner` is a device or a family.
async function loadQuarters(owner, isWanted) {
  const paths = (owner.history ?? []).filter((path) => isWanted(path.split("/")[1]));
  return (await Promise.all(paths.map(loadEntries))).flat();
}

// Oldest first.
async function loadRuns(device, start) {
  const runs = await loadQuarters(device, (quarter) => quarter >= quarterOf(start));
  return runs.filter((run) => run.at >= start);
}

// A family's file lists its series, and a line of points for each run. Gives the points that are wanted.
function pointsIn(entries, family, { wantsSeries = () => true, wantsRun = () => true }) {
  const wanted = entries.filter((entry) => !Array.isArray(entry) && wantsSeries(entry));
  const series = new Map(wanted.map((each) => [each.id, each]));
  const lines = entries.filter((entry) => Array.isArray(entry) && wantsRun(entry[0]));
  return lines.flatMap(([runId, ...points]) =>
    points
      .filter(([id]) => series.has(id))
      .map(([id, [theirs, ratio, low, high, ...measures], remarks]) => {
        const values = byMetric(family.device.metrics, measures);
        const figures = { theirs, ratio, low, high, values };
        return { kernel: family.name, config: "", ...series.get(id), runId, status: "ok", ...figures, ...remarks };
      }),
  );
}

// A row's nights, oldest first, with those that were missed or that ended before they reached it.
async function loadNights(row, period) {
  const start = startOf(period, row.run);
  const [runs, entries] = await Promise.all([
    loadRuns(row.device, start),
    loadQuarters(row.family, (quarter) => quarter >= quarterOf(start)),
  ]);
  const wantsSeries = (series) => rowKey({ ...series, kernel: row.kernel }) === rowKey(row);
  const points = new Map(pointsIn(entries, row.family, { wantsSeries }).map((point) => [point.runId, point]));
  const nights = runs.flatMap((run) => {
    const missed = (run.missed ?? []).map((at) => ({ at, status: "missed", values: {} }));
    const unmeasured = run.problems && { status: "incomplete", reason: run.problems.join("; "), values: {} };
    const point = points.get(run.id) ?? unmeasured;
    return point ? [...missed, { ...point, run, at: run.at }] : missed;
  });
  const first = nights.findIndex((night) => night.method);
  return first < 0 ? [] : nights.slice(first);
}

// One run's results for some families.
async function loadNight(families, run) {
  const load = async (family) => {
    const entries = await loadQuarters(family, (quarter) => quarter === quarterOf(run.at));
    return pointsIn(entries, family, { wantsRun: (id) => id === run.id });
  };
  return (await Promise.all(families.map(load))).flat();
}

// The geometric means of one candidate's ratios or times. Means with equal `rows` are of the same rows.
function meansOf(runs, row, of) {
  const names = [row.kernel, ...(row.family.formerly ?? [])];
  const isOurs = ([kernel, mode, impl]) => names.includes(kernel) && mode === row.mode && impl === row.impl;
  return runs.flatMap((run) => {
    const [, , , ratio, time] = run.means.find(isOurs) ?? [];
    const [mean, rows] = { ratio, time }[of] ?? [];
    return mean ? [{ run, mean, rows }] : [];
  });
}

// What keeps two results' times from being compared, in words.
function methodChanges(before, after) {
  const [a, b] = [before, after].map(({ method, unit }) => ({ ...method, unit }));
  const changed = Object.keys(b).filter((name) => a[name] !== b[name]);
  const inWords = (name) => `${name.replaceAll("_", " ")} from ${a[name] ?? "none"} to ${b[name] ?? "none"}`;
  return changed.length ? changed.map(inWords) : [after.restart].filter(Boolean);
}

// The same for their ratios.
function ratioChanges(before, after) {
  const baseline = `baseline from ${before.baseline ?? "none"} to ${after.baseline ?? "none"}`;
  return [...methodChanges(before, after), ...(before.baseline === after.baseline ? [] : [baseline])];
}
