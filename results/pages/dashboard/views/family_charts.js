// A family's charts. A shape is one row's details: its parameters, its work and every implementation's result.
"use strict";

const ROLES = ["candidate", "baseline", "yardstick"];
const CEILING_NAMES = { fp32: "TF32", fp16: "16-bit" };
const RATES = { flops: { unit: "TFLOP/s", perSecond: 1e12 }, bytes: { unit: "GB/s", perSecond: 1e9 } };

const LEVEL = { heightAt: () => 1 };
const timeOf = (impl) => (impl.unit === MICROSECONDS ? impl.values.time : null);
const rateOf = (work, shape, impl) =>
  shape[work] && timeOf(impl) ? ((shape[work] / timeOf(impl)) * 1e6) / RATES[work].perSecond : null;

function familyCharts(family, shapes, rows, size, metric) {
  const results = resultsByImplementation(family, shapes, rows);
  const timed = results.flatMap((each) => each.results);
  const work = Object.keys(RATES).find((name) => shapes.some((shape) => shape[name]));
  const sizes = sorted(distinct(shapes.map(size.of)), Number);
  const x = { kind: size.kind ?? "log", title: size.title, ticks: !size.isWork && sizes.length <= 12 ? sizes : null };
  const against = (read) => results.map((each) => seriesOverSize(each, size, read, metric));
  const reported = distinct(timed.map(({ impl }) => impl.unit)).filter((unit) => unit !== MICROSECONDS);
  const charts = [
    chart({
      id: "metric-by-size",
      title: metric.title,
      caption: joined([metric.unit, "lower is better"], ", "),
      x,
      y: { kind: "log" },
      series: against(({ impl }) => unitOf(metric, impl) === metric.unit && impl.values[metric.name]),
    }),
    ...reported.map((unit) =>
      chart({
        title: "Rate",
        caption: `${unit ?? ""} as reported`,
        x,
        y: { kind: "linear", fromZero: true },
        series: against(({ impl }) => impl.unit === unit && impl.values.time),
      }),
    ),
    work &&
      rateChart(
        family,
        shapes,
        work,
        x,
        against(({ shape, impl }) => impl.role !== "yardstick" && rateOf(work, shape, impl)),
      ),
    chart({
      id: "ratio-by-size",
      title: "Ratio",
      caption: family.comparesDevices ? "between the two devices" : "to the fastest baseline, above 1 is faster",
      x,
      y: { kind: "log", include: [1] },
      guides: [{ ...LEVEL, name: "level with the baseline" }],
      legend: grouped(rows, (row) => row.impl).length > 1,
      series: against(({ row, impl }) => row?.impl === impl.name && row.ratio),
    }),
    roofline(family, results),
  ];
  return charts.filter(Boolean);
}

// Candidates first, then the baselines that are most often the fastest. Each has one colour in every chart.
function resultsByImplementation(family, shapes, rows) {
  const rowsOf = new Map(grouped(rows, configOf).map((same) => [configOf(same[0]), same]));
  const results = shapes.flatMap((shape) => {
    const own = rowsOf.get(configOf(shape)) ?? [];
    const passed = shape.impls.filter((impl) => impl.status === "ok");
    return passed.map((impl) => ({ shape, impl, row: own.find((row) => row.impl === impl.name) ?? own[0] }));
  });
  const rank = ([{ impl }]) => [
    ROLES.indexOf(impl.role),
    -family.rows.filter((row) => row.baseline === impl.name).length,
  ];
  const byImplementation = grouped(results, ({ impl }) => impl.name);
  return sorted(byImplementation, rank).map((own, i) => {
    const [{ impl }] = own;
    const dashed = impl.role === "yardstick";
    return { name: dashed ? `${impl.name} (yardstick)` : impl.name, color: i % COLORS, dashed, results: own };
  });
}

function resultDot({ shape, impl, row }, x, y, metric) {
  const rates = Object.entries(RATES).map(
    ([work, { unit }]) => impl.role !== "yardstick" && withUnit(figure(rateOf(work, shape, impl), 0), unit),
  );
  const tip = () => [
    bold(configOf(shape)),
    [`${impl.name} ${timeText(impl.values.time, impl.unit)}`, impl.path && quiet(` ${impl.path}`)],
    rates.filter(Boolean).join(", "),
    metric &&
      metric.name !== "time" &&
      metricText(metric, impl) &&
      `${metric.title.toLowerCase()} ${metricText(metric, impl)}`,
    row?.impl === impl.name && row.ratio && `ratio ${ratioText(row.ratio)} to ${row.baseline}`,
  ];
  return { x, y, tip, href: row && rowAddress(row) };
}

// A dot for each row, and a line through their geometric mean at each size.
function seriesOverSize({ results, ...look }, size, read, metric) {
  const dots = results
    .map((result) => resultDot(result, size.of(result.shape), read(result), metric))
    .filter(({ x, y }) => x > 0 && y > 0);
  const sizeOfDot = ({ x }) => x;
  const means = grouped(sorted(dots, sizeOfDot), sizeOfDot).map((same) => ({
    x: same[0].x,
    y: geometricMean(same.map(({ y }) => y)),
  }));
  return { ...look, dots, lines: means.length ? [means] : [] };
}

// The measured ceilings that bound these shapes' `work`, in its rate's unit.
function ceilingsOf({ device }, shapes, work) {
  const names = work === "bytes" ? ["memory"] : distinct(shapes.map((shape) => shape.dtype));
  return names
    .filter((name) => device.ceilings[name])
    .map((name) => {
      const rate = device.ceilings[name] / RATES[work].perSecond;
      return { rate, name: `${CEILING_NAMES[name] ?? name} ceiling, ${figure(rate, 0)} ${RATES[work].unit}` };
    });
}

function rateChart(family, shapes, work, x, series) {
  const ceilings = ceilingsOf(family, shapes, work);
  return chart({
    id: "rate-by-size",
    title: "Rate",
    caption: `${RATES[work].unit}, higher is faster`,
    x,
    y: { kind: "linear", fromZero: true, include: ceilings.map(({ rate }) => rate * 1.03) },
    guides: ceilings.map(({ name, rate }) => ({ name, heightAt: () => rate })),
    series,
  });
}

function roofline(family, implementations) {
  const { memory, ...arithmetic } = family.device.ceilings;
  const isPlaced = ({ shape, impl }) =>
    shape.flops && shape.bytes && timeOf(impl) && impl.role !== "yardstick" && !impl.onCpu;
  const dot = (result) =>
    resultDot(result, result.shape.flops / result.shape.bytes, rateOf("flops", result.shape, result.impl));
  const series = implementations.map(({ results, ...look }) => ({ ...look, dots: results.filter(isPlaced).map(dot) }));
  const own = ceilingsOf(
    family,
    implementations.flatMap(({ results }) => results.map(({ shape }) => shape)),
    "flops",
  );
  const roofs = own.length
    ? own
    : ceilingsOf(
        family,
        Object.keys(arithmetic).map((dtype) => ({ dtype })),
        "flops",
      );
  if (!memory || !roofs.length) return null;
  const slope = memory / RATES.flops.perSecond;
  const ridges = roofs.map(({ rate }) => rate / slope);
  const caption = `TFLOP/s; the slope is memory's ${figure(memory / RATES.bytes.perSecond, 0)} GB/s`;
  return chart({
    id: "roofline",
    title: "Roofline",
    caption: own.length ? caption : `${caption}; this format has no measured ceiling`,
    x: { kind: "log", title: "FLOPs for each byte", include: [least(ridges) / 2, greatest(ridges) * 4] },
    y: { kind: "log", include: roofs.flatMap(({ rate }) => [rate / 2, rate * 1.1]) },
    guides: roofs.map(({ name, rate }) => ({ name, heightAt: (intensity) => Math.min(rate, intensity * slope) })),
    series,
  });
}

// `of` is "ratio" or "time". A line stops where the rows behind the mean change.
function meanChart(family, candidates, runs, of) {
  const text = (mean) => (of === "ratio" ? ratioText(mean) : timeText(mean, MICROSECONDS));
  const point = ({ run, mean }) => ({
    x: Date.parse(run.at),
    y: mean,
    tip: () => [bold(minute(run.at)), `geometric mean ${text(mean)}`, ...pinsOf(run).map(describeSource)],
    href: nightAddress(family, run),
  });
  const series = candidates.map(([row], i) => {
    const lines = stretches(meansOf(runs, row, of), Boolean, (a, b) => a.rows === b.rows);
    return { name: row.impl, color: i % COLORS, lines: lines.map((means) => means.map(point)) };
  });
  if (!series.some((each) => pointsOf(each).length > 1)) return null;
  const caption = `${of === "time" ? `${MICROSECONDS}, ` : ""}of all rows; a line stops where they change`;
  return chart({
    id: `mean-${of}`,
    title: `Mean ${of}`,
    caption,
    x: { kind: "time" },
    y: { kind: "linear" },
    series,
    legend: series.length > 1,
  });
}
