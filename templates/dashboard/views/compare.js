// Two nights, or two GPUs, side by side. Each side is a device with one of its runs, or with its latest results.
"use strict";

const LATEST = "latest";
const FULL_BAR = Math.log(1.25); // at least: smaller changes stay short

async function compareView(site, options) {
  const deviceA = options.gpu_a ? findDevice(site, options.gpu_a) : site.devices[0];
  const deviceB = options.gpu_b ? findDevice(site, options.gpu_b) : deviceA;
  const b = await chooseSide(deviceB, options.run_b, () => null);
  const nightBefore = (runs) =>
    deviceA === deviceB ? runs[runs.findIndex(({ id }) => id === (b.run ?? deviceB.lastRun).id) - 1] : null;
  const a = await chooseSide(deviceA, options.run_a, nightBefore);
  const measures = measuresOf(site.metrics);
  const measure = measures.find(({ name }) => name === options.metric) ?? measures[0];
  const families = [deviceA, deviceB].flatMap((device) => device.families.map(({ name }) => name));
  const choices = [
    sideControls("A", a, site, { run_a: null, gpu_b: deviceB.name }),
    sideControls("B", b, site, { run_a: null, run_b: null }),
    controls(
      menu("By", "metric", titledChoices(measures), measure.name, { page: null }),
      menu("Family", "family", choicesOrAll(families), options.family, { page: null }),
    ),
  ];
  const commits = commitsBetween(a.run ?? deviceA.lastRun, b.run ?? deviceB.lastRun);
  const isSame = deviceA === deviceB && a.run === b.run;
  const content = [
    heading("Compare", pageLinks(distinct([deviceA, deviceB]))),
    card(
      "sides",
      null,
      choices,
      commits.length && line("Commits from A to B: ", joined(commits.map(describeCommits), ", ")),
    ),
    isSame
      ? notice("Both sides are the same. Choose another night or another GPU.")
      : await comparison(a, b, measure, options),
  ];
  return { title: "Compare", content };
}

// A side with no `run` stands for the device's latest results, which may come from several runs.
async function chooseSide(device, runId, usualRun) {
  const runs = await loadRuns(device, startOf("all"));
  const run = runs.find(({ id }) => id === runId);
  if (runId && runId !== LATEST && !run) throw new Error(`${device.name} has no run ${runId}`);
  return { device, runs, run: runId ? run : (usualRun(runs) ?? undefined) };
}

function sideControls(letter, { device, runs, run }, site, resetByGpu) {
  const side = letter.toLowerCase();
  const night = (each) => [each.id, [minute(each.at), ...pinsOf(each).map(({ sha }) => sha.slice(0, 7))].join(" ")];
  const gpus = plainChoices(site.devices.map(({ name }) => name));
  const nights = [[LATEST, "Latest results"], ...runs.map(night).reverse()];
  return controls(
    bold(letter),
    menu("GPU", `gpu_${side}`, gpus, device.name, { ...resetByGpu, page: null }),
    menu("Night", `run_${side}`, nights, run?.id ?? LATEST, { page: null }),
  );
}

// What two sides can be compared by.
function measuresOf(metrics) {
  const ofMetric = (metric) => ({
    ...metric,
    text: (result) => metricText(metric, result),
    value: (result) => result.values[metric.name],
    higherIsBetter: (result) => unitOf(metric, result) !== metric.unit,
  });
  const ratio = {
    name: "ratio",
    title: "Ratio",
    text: (result) => ratioText(result.ratio),
    value: (result) => result.ratio,
    higherIsBetter: () => true,
  };
  const [time, ...others] = metrics.map(ofMetric);
  return [time, ratio, ...others];
}

async function resultsOf({ device, run }, familyName) {
  const families = device.families.filter(({ name }) => !familyName || name === familyName);
  if (run) return loadNight(families, run);
  const withMethods = async (family) => {
    const details = await loadDetails(family);
    const isOld = (row) => !row.findings.some((finding) => finding.isNew);
    return family.rows.map((row) => ({ ...row, method: details.of(row).method, open: isOld(row) }));
  };
  return (await Promise.all(families.map(withMethods))).flat();
}

async function pairsOf(a, b, measure, familyName) {
  const sides = await Promise.all([a, b].map((side) => resultsOf(side, familyName)));
  const [before, after] = sides.map((results) => new Map(results.map((result) => [rowKey(result), result])));
  const current = new Map([...a.device.rows, ...b.device.rows].map((row) => [rowKey(row), row]));
  const pairs = distinct([...after.keys(), ...before.keys()]).map((key) => {
    const pair = { a: before.get(key), b: after.get(key), row: current.get(key) };
    return { ...pair, named: pair.b ?? pair.a, ...changeOf(pair.a, pair.b, measure) };
  });
  return pairs.filter((pair) => [pair.a, pair.b].some((result) => result && result.status !== "skipped"));
}

// `gain` is above 1 if B is better. `change` is that of the figure itself.
function changeOf(a, b, measure) {
  if (a?.status !== "ok" || b?.status !== "ok") return {};
  const changes = methodChanges(a, b);
  if (changes.length) return { remark: `Not comparable: ${changes.join("; ")}` };
  const quotient = measure.value(b) / measure.value(a);
  if (!(quotient > 0 && quotient < Infinity)) return {};
  const remark = measure.name === "ratio" && ratioChanges(a, b).join("");
  return { change: quotient - 1, gain: measure.higherIsBetter(b) ? quotient : 1 / quotient, remark };
}

async function comparison(a, b, measure, options) {
  const pairs = await pairsOf(a, b, measure, options.family);
  const compared = pairs.filter((pair) => pair.gain);
  const summary = `${compared.length} of ${counted(pairs.length, "row")} can be compared.`;
  const caveat = "The two sides were measured apart, so a small change may be noise.";
  return [
    compared.length && card("gains", `${measure.title}: how many times better B is`, gainsTable(compared)),
    card(
      "rows",
      "Rows",
      hint(`${summary} ${caveat}`),
      sortableTable(pairColumns(compared, measure), pairs, options, "change"),
    ),
  ];
}

function gainsTable(pairs) {
  const scale = spreadScale(pairs.map(({ gain }) => gain));
  const mean = (same) => geometricMean(same.map(({ gain }) => gain));
  const dot = ({ gain, named, row }) => ({ ratio: gain, name: configOf(named), href: row && rowAddress(row) });
  const name = ([{ named }]) =>
    link(addressWith({ family: named.kernel, page: null }), configOf({ ...named, config: named.kernel }));
  const columns = [
    { title: "Family", kind: "name", cell: name },
    { title: "Mean", kind: "number", cell: (same) => bold(ratioText(mean(same))) },
    { title: "Rows", kind: "picture", cell: (same) => spread(same.map(dot), mean(same), scale) },
  ];
  const families = grouped(pairs, ({ named }) => [named.kernel, named.mode]);
  return table(columns, sorted(families, mean), spreadHead(scale));
}

function pairColumns(compared, measure) {
  const longest = greatest([FULL_BAR, ...compared.map(({ gain }) => Math.abs(Math.log(gain)))]);
  const sideColumn = (side) => {
    const cell = ({ [side]: result }) =>
      !result ? quiet("no result") : result.status === "ok" ? measure.text(result) : badge(result.status);
    return numberColumn(side, side.toUpperCase(), (pair) => pair[side] && measure.value(pair[side]), cell);
  };
  // A row that passed on one side and fails on the other is the largest change of all.
  const fails = (result) => FAILURES.includes(result?.status);
  const lossFirst = ({ a, b, gain }) =>
    gain ?? (fails(b) && a?.status === "ok" ? 0 : fails(a) && b?.status === "ok" ? Number.MAX_VALUE : null);
  const tone = (gain) => (gain < 1 ? "slower" : "faster");
  const changeCell = ({ gain, change }) =>
    gain && [bar(0.5, 0.5 + Math.log(gain) / longest / 2, tone(gain)), el("b", {}, percentText(change))];
  const verdictOf = ({ b }) => (STATES.has(b?.verdict) && !b.open ? b.verdict : null);
  const remarks = (pair) => joined([verdictOf(pair) && badge(verdictOf(pair)), pair.remark && quiet(pair.remark)], " ");
  return [
    {
      name: "row",
      title: "Row",
      kind: "name",
      key: ({ named }) => nameOf(named),
      cell: ({ row, named }) => (row ? rowLink(row) : nameOf(named)),
    },
    sideColumn("a"),
    sideColumn("b"),
    { name: "change", title: "Change", kind: "number change", key: lossFirst, cell: changeCell },
    { name: "verdict", title: "New in B", kind: "wide", key: (pair) => severityOf(verdictOf(pair)), cell: remarks },
  ];
}
