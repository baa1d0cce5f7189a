// A row's history, drawn by Plotly: the ratio above, both sides' times below, failures in a strip between.
"use strict";

const MOST_RULES = 6;
const MOST_DOTS = 200; // Beyond this many nights, dots hide the line and slow the drawing.

// Plotly reads some HTML in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const stamp = (night) => night.at.slice(0, 19); // With no zone, Plotly shows it as it is.

async function drawChart(element, row, nights) {
  await load("plotly.min.js");
  const measured = nights.filter((night) => night.status === "ok");
  const units = distinct(measured.map((night) => night.series.unit));
  const failures = nights.filter((night) => night.status !== "ok");
  const panels = [
    measured.some((night) => night.ratio) && ratioPanel(row, nights),
    failures.length && failurePanel(failures),
    ...units.map((unit) => timesPanel(row, nights, unit)),
  ].filter(Boolean);
  const traces = panels.flatMap(({ traces }, i) => traces.map((trace) => ({ ...trace, yaxis: `y${i + 1}` })));
  // One entry in the legend for each name, however many panels and pieces it has.
  const named = new Set();
  for (const trace of traces.filter((trace) => trace.name)) {
    Object.assign(trace, { legendgroup: trace.name, showlegend: !named.has(trace.name) });
    named.add(trace.name);
  }
  const layout = layoutOf(panels, nights, breaksIn(measured));
  element.style.height = `${layout.height}px`;
  await Plotly.react(element, traces, layout, { responsive: true, displayModeBar: false });
}

// Unbroken stretches of the nights that have `field`. A failure or any of `changes` ends one.
function stretches(nights, field, changes) {
  const found = [];
  nights.forEach((night, i) => {
    if (!night[field]) return;
    const before = nights[i - 1];
    if (before?.[field] && !changes(before.series, night.series).length) found.at(-1).push(night);
    else found.push([night]);
  });
  return found;
}

function line(name, tone, pieces, field) {
  const gapped = (read) => pieces.flatMap((piece) => [...piece.map((night) => read(night, piece)), null]);
  const crowded = pieces.flat().length > MOST_DOTS;
  const dotted = !crowded || pieces.some((piece) => piece.length === 1);
  return {
    name: plain(name),
    meta: field,
    x: gapped(stamp),
    y: gapped((night) => night[field]),
    text: gapped(hoverText),
    hoverinfo: "text",
    mode: dotted ? "lines+markers" : "lines",
    line: { color: color(tone), width: 1.5 },
    marker: { size: gapped((_, piece) => (piece.length === 1 ? 6 : crowded ? 0 : 4)), opacity: 1, line: { width: 0 } },
  };
}

// A line for each baseline, in the same colour in every panel. The latest has the first colour.
function linesByBaseline(nights, pieces, field) {
  const names = distinct(nights.map((night) => night.series?.baseline).filter(Boolean).reverse());
  return names.flatMap((name, i) => {
    const own = pieces.filter(([night]) => night.series.baseline === name);
    return own.length ? [line(field === "ratio" ? `ratio to ${name}` : name, `${field}-${i % 3}`, own, field)] : [];
  });
}

function ratioPanel(row, nights) {
  const pieces = stretches(nights, "ratio", seriesChanges);
  const changed = nights.filter((night) => night.confirmed && night.ratio);
  const changePoints = distinct(changed.map((night) => night.verdict)).map((verdict) => {
    const symbol = { regressed: "triangle-down", improved: "triangle-up" }[verdict] ?? "diamond";
    return marks(verdict, changed.filter((night) => night.verdict === verdict), symbol, (night) => night.ratio);
  });
  const title = row.comparesDevices ? "Ratio between devices" : "Ratio (higher is better)";
  const traces = [...band(nights), ...linesByBaseline(nights, pieces, "ratio"), ...changePoints];
  return { title, height: 220, traces };
}

// Outlines, out along the high bounds and back along the low. One night alone has no area, only its edge.
function band(nights) {
  const pieces = stretches(nights, "low", seriesChanges);
  const outline = (high, low) => pieces.flatMap((piece) => [...piece.map(high), ...piece.map(low).reverse(), null]);
  const trace = {
    name: "95% interval",
    meta: "interval",
    x: outline(stamp, stamp),
    y: outline((night) => night.high, (night) => night.low),
    mode: "lines",
    fill: "toself",
    fillcolor: color("band"),
    line: { color: color("band"), width: 2 },
    hoverinfo: "skip",
  };
  return pieces.length ? [trace] : [];
}

function timesPanel(row, nights, unit) {
  const inUnit = (field, changes) => stretches(nights, field, changes).filter(([n]) => n.series.unit === unit);
  const ours = line(row.impl, "ours", inUnit("ours", methodChanges), "ours");
  const title = unit === "µs" ? "Time, µs (lower is faster)" : `${unit || "Rate"} (higher is faster)`;
  return { title, height: 190, traces: [ours, ...linesByBaseline(nights, inUnit("theirs", seriesChanges), "theirs")] };
}

// Their axis has no numbers, so that a failure is never read as a value.
function failurePanel(failures) {
  const traces = distinct(failures.map((night) => night.status)).map((status) => {
    const symbol = FAILURES.includes(status) ? "x" : "circle-open";
    return marks(status, failures.filter((night) => night.status === status), symbol, () => "failed");
  });
  return { title: "Nights with no result", height: 28, traces, axis: { type: "category", visible: false } };
}

function marks(state, nights, symbol, height) {
  return {
    name: plain(wordFor(state)),
    meta: state,
    x: nights.map(stamp),
    y: nights.map(height),
    text: nights.map(hoverText),
    hoverinfo: "text",
    mode: "markers",
    marker: { symbol, size: 11, color: color(toneOf(state)) },
  };
}

function breaksIn(measured) {
  const steps = measured.slice(1).map((night, i) => ({ night, changes: seriesChanges(measured[i].series, night.series) }));
  return steps.filter(({ changes }) => changes.length);
}

function hoverText(night) {
  const { series, run } = night;
  const state = stateOfNight(night);
  const lines = [
    [minute(night.at), state && wordFor(state), ...caveatsOf(night)],
    [night.ratio && `ratio ${night.ratio}`, night.low && `${night.low}–${night.high}`],
    [night.ours && `${series.impl} ${night.ours} ${series.unit}`],
    [night.theirs && `${series.baseline} ${night.theirs} ${series.unit}`],
    ...(run ? pinsOf(run) : []).map((pin) => [`${pin.name} ${pin.sha.slice(0, 10)}`]),
  ];
  return lines.map((parts) => plain(parts.filter(Boolean).join(", "))).filter(Boolean).join("<br>");
}

function layoutOf(panels, nights, breaks) {
  const [heading, below] = [34, innerWidth < 600 ? 220 : 100];
  const total = panels.reduce((sum, panel) => sum + heading + panel.height, 0);
  const axis = { gridcolor: color("rule"), zeroline: false, automargin: true };
  // Left alone, Plotly shows one night on an axis of milliseconds.
  const times = [nights[0], nights.at(-1)].map((night) => Date.parse(night.at));
  const margin = (times[1] - times[0]) / 30 || 2 * 86400e3;
  const range = [times[0] - margin, times[1] + margin].map((time) => new Date(time).toISOString().slice(0, 19));
  const layout = {
    height: total + below,
    margin: { l: 48, r: 8, t: 4, b: 30 },
    font: { color: color("text"), family: "system-ui, sans-serif" },
    paper_bgcolor: color("card"),
    plot_bgcolor: color("card"),
    hovermode: "closest",
    hoverlabel: { bgcolor: color("card"), bordercolor: color("quiet"), font: { color: color("text") }, align: "left" },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must be able to scroll past.
    showlegend: true,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", traceorder: "normal" },
    xaxis: { ...axis, type: "date", range, anchor: `y${panels.length}` },
    annotations: [],
  };
  let top = total;
  panels.forEach((panel, i) => {
    top -= heading;
    const domain = [(top - panel.height) / total, top / total];
    const numbers = { exponentformat: "none", fixedrange: true };
    layout[`yaxis${i ? i + 1 : ""}`] = { ...axis, ...numbers, domain, ...panel.axis };
    const place = { xref: "paper", x: 0, xanchor: "left", yref: "paper", y: domain[1], yanchor: "bottom" };
    layout.annotations.push({ ...place, text: `<b>${plain(panel.title)}</b>`, showarrow: false, bgcolor: color("card") });
    top -= panel.height;
  });
  // Two baselines that are nearly level can swap every night, and their colours already tell them apart.
  const ofMethod = breaks.filter(({ changes }) => changes[0][0] !== "baseline");
  layout.shapes = (breaks.length > MOST_RULES ? ofMethod : breaks).map(({ night }, i) => ({
    type: "line",
    name: "not comparable",
    showlegend: i === 0,
    x0: stamp(night),
    x1: stamp(night),
    yref: "paper",
    y0: 0,
    y1: 1 - heading / total,
    line: { color: color("quiet"), width: 1, dash: "dot" },
  }));
  return layout;
}
