// One family on one device: its charts, its notes and its rows.
"use strict";

const MODES = { fwd: "Forward", bwd: "Backward", fwd_bwd: "Both passes" };
const MOST_FILTER_VALUES = 8;
const LEGEND = "Each dot is a row, and leads to it. A line joins the geometric means at each size.";
const WORK = [
  ["flops", "FLOPs in a call"],
  ["bytes", "bytes moved in a call"],
];

async function familyView(site, options) {
  const family = findFamily(findDevice(site, options.gpu), options.kernel);
  const { device } = family;
  const details = await loadDetails(family);
  const modes = distinct(details.rows.map((row) => row.mode));
  const mode = modes.includes(options.mode) ? options.mode : modes[0];
  const isInMode = (row) => row.mode === mode;
  const allShapes = details.rows.filter(isInMode);
  const candidates = grouped(family.rows.filter(isInMode), (row) => row.impl);

  const metrics = site.metrics.filter(({ name }, i) => !i || family.rows.some((row) => row.values[name]));
  const metric = metrics.find(({ name }) => name === options.metric) ?? metrics[0];
  const sizes = sizesOf(allShapes, family);
  const size = sizes.find(({ name }) => name === options.size) ?? sizes[0];
  const filters = filtersOf(allShapes, size);
  const shapes = allShapes.filter((shape) => filters.every((filter) => filter.passes(shape, options)));
  const rows = family.rows.filter((row) => shapes.includes(details.of(row)));

  const elsewhere = site.devices.filter(
    (other) => other !== device && other.families.some(({ name }) => name === family.name),
  );
  const links = [
    ...elsewhere.map((other) => link(familyAddress({ device: other, kernel: family.name, mode }), `On ${other.name}`)),
    pageLink(family.page ?? device.page),
  ];
  const modeChoices = modes.map((each) => [each, MODES[each] ?? each]);
  const choices = controls(
    modes.length > 1 && tabs("Mode", "mode", modeChoices, mode),
    metrics.length > 1 && menu("Show", "metric", titledChoices(metrics), metric.name),
    sizes.length > 1 && menu("Against", "size", titledChoices(sizes), size.name),
    filters.map(({ name, option, values }) => menu(name, option, choicesOrAll(values), options[option])),
  );
  const charts = familyCharts(family, shapes, rows, size, metric);
  const content = [
    heading(family.name, links, [link("#", "Overview"), ` / ${device.name}`]),
    card(
      "sizes",
      null,
      candidates.map(familySummary),
      notesList(details.notes),
      choices,
      charts.length ? [el("div", { class: "charts" }, charts), hint(LEGEND)] : hint("No row here has a result."),
    ),
    await meansCard(family, candidates, periodOf(options)),
    card("rows", "Rows", rowsTable(rows, site.metrics, options)),
  ];
  return { title: `${family.name} on ${device.name}`, content };
}

function familySummary(rows) {
  const compared = rows.filter(isAgainstPeer);
  const [ratios, shares] = [compared.map((row) => row.ratio), rows.map((row) => row.share).filter(Boolean)];
  const parts = [
    bold(sidesOf(rows)),
    counted(rows.length, "row"),
    compared.length && [
      "geometric mean ",
      bold(ratioText(meanOf(rows))),
      `, from ${ratioText(least(ratios))} to ${ratioText(greatest(ratios))}`,
    ],
    shares.length && `up to ${shareText(greatest(shares))} of the ceiling`,
  ];
  return line(joined(parts, " · "), " ", tags(sharedMarksOf(rows)));
}

function notesList(notes) {
  const item = ({ impls, rows, text }) => {
    const where = rows.length > 3 ? counted(rows.length, "row") : rows.join(", ");
    return el("li", {}, impls.length && bold(`${impls.join(", ")}: `), text, where && quiet(` (${where})`));
  };
  return notes.length && el("ul", { id: "notes", class: "hint" }, notes.map(item));
}

const parameterNames = (shapes) => distinct(shapes.flatMap((shape) => Object.keys(shape.params)));

// What can go on the x axis, the best first: the benchmark's own choice, then a parameter that orders the work.
function sizesOf(shapes, family) {
  const valuesOf = (size) => distinct(shapes.map(size.of).filter((value) => typeof value === "number" && value > 0));
  const isUsable = (size) => valuesOf(size).length > 1;
  const parameters = parameterNames(shapes).map((name) => ({ name, title: name, of: (shape) => shape.params[name] }));
  const work = WORK.map(([name, title]) => ({ name: `all ${name}`, title, of: (shape) => shape[name], isWork: true }));
  const [mainWork] = work.filter(isUsable);
  const ordersWork = (size) => {
    const amounts = sorted(shapes, (shape) => [Number(size.of(shape)), mainWork.of(shape)]).map(mainWork.of);
    return valuesOf(size).length > 2 && amounts.every((amount, i) => !i || amount >= amounts[i - 1]);
  };
  const rank = (size) => (size.name === family.size ? 0 : size.isWork ? 2 : mainWork && ordersWork(size) ? 1 : 3);
  const place = { name: "row number", title: "row number", of: (shape) => shapes.indexOf(shape) + 1, kind: "linear" };
  const usable = sorted([...parameters, ...work].filter(isUsable), rank);
  return usable.length ? usable : [place];
}

// A menu for each parameter that has a few values at some one size.
function filtersOf(shapes, size) {
  const filters = parameterNames(shapes).map((name) => {
    const [option, read] = [`with_${name}`, (shape) => JSON.stringify(shape.params[name] ?? null).replaceAll('"', "")];
    const values = sorted(distinct(shapes.map(read)), String);
    const passes = (shape, options) => !values.includes(options[option]) || read(shape) === options[option];
    const varies = grouped(shapes, size.of).some((same) => distinct(same.map(read)).length > 1);
    return varies && values.length <= MOST_FILTER_VALUES && { name, option, values, passes };
  });
  return filters.filter(Boolean);
}

async function meansCard(family, candidates, period) {
  const draw = (runs) => {
    const means = family.comparesDevices ? ["time"] : ["ratio", "time"];
    const charts = means.map((of) => meanChart(family, candidates, runs, of)).filter(Boolean);
    return charts.length ? el("div", { class: "charts" }, charts) : hint("There are not two nights in this period.");
  };
  const content = await loadRuns(family.device, startOf(period, family.device.lastRun)).then(draw, noHistory);
  return card("means", ["Over time", periodTabs(period)], content);
}
