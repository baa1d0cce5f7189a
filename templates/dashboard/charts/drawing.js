// Draws a chart as SVG, at a given size. chart.js says what a chart holds.
"use strict";

const MARGIN = { top: 8, right: 10, bottom: 22 };
const LETTER_WIDTH = 6.6; // of a tick's label
const AXIS_TITLE_HEIGHT = 16;
const STRIP_HEIGHT = 18;
const LEAST_DOT_GAP = 11; // on a line; closer dots would hide it

// Outlines around the origin.
const SHAPES = {
  down: "M-6,-5h12l-6,11z",
  up: "M-6,5h12l-6,-11z",
  diamond: "M0,-6l6,6l-6,6l-6,-6z",
  cross: "M-4,-4l8,8M-4,4l8,-8",
};

const pathThrough = (corners) => `M${corners.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L")}`;
const pointsOf = (series) => [...(series.lines ?? []).flat(), ...(series.dots ?? [])];

// Gives the picture, its x scale, and the pixels of each point that can be pointed at.
function drawChart({ x, y, series, guides = [], breaks = [], strip = [] }, width, height) {
  const points = series.flatMap(pointsOf);
  const axisBottom = height - MARGIN.bottom - (x.title ? AXIS_TITLE_HEIGHT : 0);
  const bottom = axisBottom - (strip.length ? STRIP_HEIGHT : 0);
  const heights = [...points.flatMap((point) => [point.y, point.low, point.high]), ...(y.include ?? [])];
  const yScale = makeScale(
    y,
    heights.filter((value) => value != null),
    [bottom, MARGIN.top],
  );
  const yTicks = yScale.ticks(Math.max(3, bottom / 45));
  const left = 10 + LETTER_WIDTH * greatest([5, ...yTicks.map(({ text }) => text.length)]);
  const right = width - MARGIN.right;
  const xScale = makeScale(x, [...[...points, ...strip].map((point) => point.x), ...(x.include ?? [])], [left, right]);
  const frame = { left, right, bottom, axisBottom, xScale, yScale };
  frame.place = (point) => [xScale.pixel(point.x), point.y == null ? axisBottom - 7 : yScale.pixel(point.y)];

  const rule = (at) => svg("path", { class: "break", d: `M${xScale.pixel(at)},${MARGIN.top}V${axisBottom}` });
  const picture = svg(
    "svg",
    { width, height, "aria-hidden": "true" },
    drawYAxis(yTicks, frame),
    drawXAxis(x, frame, height),
    breaks.map(rule),
    guides.map((guide) => drawGuide(guide, frame)),
    [...series].reverse().map((each) => drawSeries(each, frame)), // The first is on top.
    svg(
      "g",
      { class: "strip" },
      strip.map((point) => drawDot(point, frame)),
    ),
  );
  const targets = [...points, ...strip]
    .filter((point) => point.tip)
    .map((point) => ({ point, at: frame.place(point) }));
  return { picture, xScale, targets };
}

function drawYAxis(ticks, { left, right, yScale }) {
  return ticks.map(({ value, text }) => [
    svg("path", { class: "grid", d: `M${left},${Math.round(yScale.pixel(value)) + 0.5}H${right}` }),
    svg("text", { x: left - 6, y: yScale.pixel(value) + 4, "text-anchor": "end" }, text),
  ]);
}

function drawXAxis(axis, { left, right, axisBottom, xScale }, height) {
  let taken = 0; // Labels that would overlap are left out.
  const labels = xScale.ticks(Math.max(3, (right - left) / 75)).map(({ value, text }) => {
    const [at, half] = [xScale.pixel(value), (text.length * LETTER_WIDTH) / 2];
    if (at - half < taken || at + half > right + MARGIN.right) return null;
    taken = at + half + 8;
    const mark = svg("path", { class: "axis", d: `M${at},${axisBottom}v4` });
    return [mark, svg("text", { x: at, y: axisBottom + 16, "text-anchor": "middle" }, text)];
  });
  const title =
    axis.title && svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, axis.title);
  return [svg("path", { class: "axis", d: `M${left},${axisBottom + 0.5}H${right}` }), labels, title];
}

// A guide gives a height for each x. What lies outside the frame is left out.
function drawGuide({ name, heightAt }, { left, right, bottom, xScale, yScale }) {
  const corners = multiples(2, left, right).map((at) => [at, yScale.pixel(heightAt(xScale.value(at)))]);
  const inside = corners.filter(([, y]) => y >= MARGIN.top && y <= bottom);
  if (!inside.length) return null;
  const [x, y] = inside.find((corner) => corner[1] === inside.at(-1)[1]); // where it levels off
  const label = name && svg("text", { x: Math.min(x + 4, right - name.length * LETTER_WIDTH), y: y - 4 }, name);
  return svg("g", { class: "guide" }, svg("path", { d: pathThrough(inside) }), label);
}

function drawSeries({ name, color, lines = [], dots = [], dashed }, frame) {
  const crowded = lines.flat().length > (frame.right - frame.left) / LEAST_DOT_GAP;
  const dotted = lines
    .filter((points) => !crowded || points.length === 1)
    .flat()
    .filter((point) => point.tip);
  return svg(
    "g",
    { class: `series color-${color}`, "data-name": name },
    lines.map((points) => drawBand(points, frame)),
    lines.map((points) =>
      svg("path", { class: dashed ? "line dashed" : "line", d: pathThrough(points.map(frame.place)) }),
    ),
    [...dotted, ...dots].map((point) => drawDot(point, frame)),
  );
}

// Out along the high bounds, and back along the low.
function drawBand(all, { place }) {
  const points = all.filter((point) => point.low);
  const edge = (bound) => points.map((point) => place({ x: point.x, y: point[bound] }));
  return (
    points.length && svg("path", { class: "band", d: `${pathThrough([...edge("high"), ...edge("low").reverse()])}z` })
  );
}

function drawDot(point, { place }) {
  const [x, y] = place(point);
  if (!point.shape) return svg("circle", { cx: x, cy: y, r: 3 });
  return svg("path", {
    class: `shape ${point.shape} ${point.tone}`,
    d: SHAPES[point.shape],
    transform: `translate(${x},${y})`,
  });
}
