// The table of every row's latest result, with its filters. A family's page has the same table.
"use strict";

const hasState =
  (...states) =>
  (row) =>
    statesOf(row).some((state) => states.includes(state));
const OUTCOMES = new Map([
  ["", ["All rows", () => true]],
  ["news", ["In the news", (row) => row.findings.length]],
  ["failed", ["Wrong or failed", hasState(...FAILURES)]],
  ["regressed", ["Regressed", hasState("regressed")]],
  ["behind", ["Slower than the baseline", (row) => isAgainstPeer(row) && row.behind]],
  ["machine", ["Machine moved", hasState("machine_moved")]],
  ["new", ["New", hasState("new")]],
]);

const PAIRING =
  "A ratio is the baseline's time over ours. It is taken over pairs of samples that ran in turns, " +
  "so it can differ a little from the quotient of the two times.";

function tableView(site, options) {
  const results = el("div", {});
  const fill = () => results.replaceChildren(el("div", {}, filteredRows(site, currentOptions())));
  let isTyping = false;
  // Only the results are drawn again, and Back undoes a whole search, not a letter.
  const oninput = (event) => {
    history[isTyping ? "replaceState" : "pushState"](
      history.state,
      "",
      addressWith({ view: "table", find: event.target.value, page: null }),
    );
    isTyping = true;
    fill();
  };
  const filter = (label, option, choices) =>
    menu(label, option, choices, options[option], { view: "table", page: null });
  const find = el("input", { id: "find", type: "search", value: options.find, placeholder: "any words", oninput });
  const outcomes = [...OUTCOMES].map(([value, [text]]) => [value, text]);
  const filters = controls(
    el("label", {}, "Find ", find),
    filter("Family", "family", choicesOrAll(site.rows.map((row) => row.kernel))),
    site.devices.length > 1 && filter("GPU", "gpu", choicesOrAll(site.devices.map((device) => device.name))),
    filter("Show", "show", outcomes),
  );
  fill();
  const devices = site.devices.filter(({ name }) => !options.gpu || name === options.gpu);
  return { title: "Table", content: [heading("Table", pageLinks(devices)), card("rows", null, filters, results)] };
}

function wordsOf(row) {
  const names = [row.device.name, nameOf(row), row.mode, row.impl, row.path, ...row.peers];
  return (row.words ??= [...names, ...statesOf(row).map(wordFor), ...marksOf(row)].join(" ").toLowerCase());
}

function filteredRows(site, options) {
  const words = (options.find ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [, hasOutcome] = OUTCOMES.get(options.show) ?? OUTCOMES.get("");
  const rows = site.rows.filter(
    (row) =>
      (!options.gpu || row.device.name === options.gpu) &&
      (!options.family || row.kernel === options.family) &&
      hasOutcome(row) &&
      words.every((word) => wordsOf(row).includes(word)),
  );
  const count = el("p", { id: "count", role: "status" }, `${rows.length} of ${counted(site.rows.length, "row")}`);
  return rowsTable(rows, site.metrics, options, count);
}

function rowsTable(rows, metrics, options, summary) {
  const extras = extraColumns(metrics).filter(({ columns }) =>
    rows.some((row) => columns.some(({ key }) => key(row) != null)),
  );
  const chosen = (options.columns ?? "").split(",").filter(Boolean);
  const checkbox = ({ name, title }) => {
    const others = chosen.filter((each) => each !== name);
    const onchange = (event) =>
      changeOptions({ columns: (event.target.checked ? [...others, name] : others).join(",") });
    const box = el("input", { id: `column-${name}`, type: "checkbox", checked: chosen.includes(name), onchange });
    return el("label", {}, box, ` ${title}`);
  };
  const columns = [
    ...usualColumns(rows),
    ...extras.filter(({ name }) => chosen.includes(name)).flatMap((extra) => extra.columns),
    {
      name: "state",
      title: "State",
      kind: "wide",
      key: worstFirst,
      cell: (row) => [badgesOf(row), " ", tags(marksOf(row))],
    },
  ];
  return [
    controls(summary, extras.map(checkbox)),
    rows.length && [sortableTable(columns, rows, options, "state"), hint(PAIRING)],
  ];
}

const worstFirst = (row) => [
  ...(row.findings.length ? rankOf(row.findings[0]) : [Infinity, 0, 0]),
  isAgainstPeer(row) ? row.ratio : null,
];
const numberColumn = (name, title, key, cell) => ({ name, title, kind: "number", key, cell });

function usualColumns(rows) {
  const varies = (read) => distinct(rows.map(read)).length > 1;
  const severalCandidates = grouped(rows, (row) => [row.device.name, nameOf(row)]).length < rows.length;
  const columns = [
    {
      name: "row",
      title: "Row",
      kind: "name",
      key: nameOf,
      cell: (row) => [rowLink(row), severalCandidates && quiet(` ${row.impl}`)],
    },
    varies((row) => row.device) && { name: "gpu", title: "GPU", kind: "gpu", key: gpuOf, cell: gpuOf },
    numberColumn(
      "time",
      "Ours",
      (row) => row.values.time,
      (row) => timeText(row.values.time, row.unit),
    ),
    numberColumn("baseline", "Baseline", (row) => row.theirs, baselineCell),
    numberColumn("ratio", "Ratio", (row) => row.ratio, ratioCell),
    rows.some(moveOf) && numberColumn("moved", "Moved", (row) => moveOf(row)?.slowdown, moveCell),
  ];
  return columns.filter(Boolean);
}

const gpuOf = (row) => row.device.name.replace(/^NVIDIA /, "");
const baselineCell = (row) =>
  row.baseline && [quiet(row.baseline), " ", el("span", { class: "time" }, timeText(row.theirs, row.theirUnit))];

function ratioCell(row) {
  const attributes = {
    class: isAgainstPeer(row) && row.behind ? "slower" : null,
    title: row.low && `95% interval ${intervalText(row)}`,
  };
  return row.ratio && el(isAgainstPeer(row) ? "b" : "span", attributes, ratioText(row.ratio));
}

const movesOf = (row) => row.findings.filter((finding) => finding.metric || (finding.slowdown && !finding.baseline));
const moveOf = (row) => movesOf(row)[0];
const moveCell = (row) => movesOf(row).map((move) => el("p", { class: toneOf(move.state) }, sizeOf(move, row.device)));

// Sets of columns that the reader can add.
function extraColumns([, ...metrics]) {
  const rates = [
    numberColumn(
      "tflops",
      "TFLOP/s",
      (row) => row.tflops,
      (row) => figure(row.tflops, 0),
    ),
    numberColumn(
      "gbps",
      "GB/s",
      (row) => row.gbps,
      (row) => figure(row.gbps, 0),
    ),
    numberColumn(
      "share",
      "Of ceiling",
      (row) => row.share,
      (row) => shareText(row.share),
    ),
  ];
  const interval = numberColumn(
    "interval",
    "95% interval",
    (row) => (row.low ? row.high / row.low : null),
    intervalText,
  );
  const ofMetric = (metric) =>
    numberColumn(
      metric.name,
      metric.title,
      (row) => row.values[metric.name],
      (row) => metricText(metric, row),
    );
  return [
    { name: "rates", title: "Rates", columns: rates },
    ...[interval, ...metrics.map(ofMetric)].map((column) => ({ ...column, columns: [column] })),
  ];
}
