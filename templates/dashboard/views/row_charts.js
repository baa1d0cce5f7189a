// A row's charts over time: both sides' times, the ratio, and each other metric that it has.
"use strict";

const MOST_BASELINE_BREAKS = 6;
const VERDICT_SHAPES = { regressed: "down", improved: "up" };

function rowCharts(row, nights) {
  const [, ...otherMetrics] = row.device.metrics;
  const units = distinct(nights.filter(isMeasured).map((night) => night.unit));
  const large = [...units.map((unit) => timeChart(row, nights, unit)), ratioChart(row, nights)];
  const small = otherMetrics.map((metric) => metricChart(row, nights, metric));
  return [el("div", { class: "charts" }, large), el("div", { class: "charts small" }, small)];
}

function timeChart(row, nights, unit) {
  const ours = (night) => (night.unit === unit ? night.values.time : null);
  const baselineSeries = (name, i) => {
    const theirs = (night) => (night.unit === unit && night.baseline === name ? night.theirs : null);
    return { name, color: baselineColor(i), lines: nightLines(row, nights, theirs, ratioChanges) };
  };
  const lines = nightLines(row, nights, ours, methodChanges);
  return chartOfNights(row, nights, {
    id: "time",
    title: unit === MICROSECONDS ? "Time" : "Rate",
    caption: unit === MICROSECONDS ? `${unit}, lower is faster` : `${unit ?? ""}, higher is faster`,
    series: [
      { name: row.impl, color: 0, lines, dots: verdictDots(row, nights, ours, "time") },
      ...baselinesIn(nights).map(baselineSeries),
    ],
  });
}

function ratioChart(row, nights) {
  const series = (name, i) => {
    const ratio = (night) => (night.baseline === name ? night.ratio : null);
    const withInterval = (point) => ({ ...point, low: point.night.low, high: point.night.high });
    const lines = nightLines(row, nights, ratio, ratioChanges).map((points) => points.map(withInterval));
    return {
      name: `to ${name}`,
      color: i ? baselineColor(i) : 0,
      lines,
      dots: verdictDots(row, nights, ratio, "time"),
    };
  };
  const meaning = row.family.comparesDevices ? "between the two devices" : "above 1 is faster";
  return chartOfNights(row, nights, {
    id: "ratio",
    title: "Ratio",
    caption: nights.some((night) => night.low) ? `${meaning}, with its 95% interval` : meaning,
    guides: [LEVEL],
    series: baselinesIn(nights).map(series),
  });
}

function metricChart(row, nights, { name, title, unit }) {
  const value = (night) => night.values[name];
  // Compile time is known only on the nights when the code was new, and its line goes on across the others.
  const known = nights.filter((night) => !isMeasured(night) || value(night) != null);
  const lines = nightLines(row, known, value, methodChanges);
  return chartOfNights(row, nights, {
    id: name,
    title,
    caption: unit,
    y: { kind: "linear", fromZero: true },
    series: [{ name: row.impl, color: 0, lines, dots: verdictDots(row, nights, value, name) }],
    strip: [],
    legend: false,
  });
}

// All of a row's charts span the same dates, and mark the same breaks.
function chartOfNights(row, nights, contents) {
  const failure = (night) => ({ ...nightPoint(row, night, null), shape: "cross", tone: toneOf(night.status) });
  return chart({
    x: { kind: "time", include: nights.map((night) => Date.parse(night.at)) },
    y: { kind: "linear" },
    breaks: breaksIn(nights.filter(isMeasured)),
    strip: nights.filter((night) => !isMeasured(night)).map(failure),
    ...contents,
  });
}

// The latest first.
const baselinesIn = (nights) => distinct(nights.flatMap((night) => night.baseline ?? []).reverse());
const baselineColor = (index) => 1 + (index % (COLORS - 1));

function nightPoint(row, night, y) {
  const href = night.run && nightAddress(row.family, night.run);
  return { night, x: Date.parse(night.at), y, tip: () => nightTip(row, night), href };
}

// A line stops at a night with no value, and wherever `changesBetween` finds any.
function nightLines(row, nights, read, changesBetween) {
  const hasValue = (night) => isMeasured(night) && read(night) != null;
  const lines = stretches(nights, hasValue, (a, b) => !changesBetween(a, b).length);
  return lines.map((each) => each.map((night) => nightPoint(row, night, read(night))));
}

function verdictDots(row, nights, read, metric) {
  const moved = nights.filter((night) => night.moves?.[metric] && read(night) != null);
  const look = (verdict) => ({ shape: VERDICT_SHAPES[verdict] ?? "diamond", tone: toneOf(verdict) });
  return moved.map((night) => ({ ...nightPoint(row, night, read(night)), ...look(night.moves[metric]), tip: null }));
}

// Two baselines that are nearly level can swap every night, and their colours already tell them apart.
function breaksIn(measured) {
  const where = (changesBetween) => measured.filter((night, i) => i && changesBetween(measured[i - 1], night).length);
  const all = where(ratioChanges);
  return (all.length > MOST_BASELINE_BREAKS ? where(methodChanges) : all).map((night) => Date.parse(night.at));
}

function nightTip(row, night) {
  return [
    bold(minute(night.at)),
    stateLine(night),
    night.ratio && [`ratio ${ratioText(night.ratio)} `, quiet(intervalText(night))],
    night.theirs && `${night.baseline} ${timeText(night.theirs, night.unit)}`,
    ...row.device.metrics.map(
      (metric, i) =>
        metricText(metric, night) && `${i ? metric.title.toLowerCase() : row.impl} ${metricText(metric, night)}`,
    ),
    ...pinsOf(night.run ?? {}).map(describeSource),
  ];
}
