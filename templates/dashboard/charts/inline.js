// Pictures that fit in a table's cell. They are placed in percentages, so they need no redrawing.
"use strict";

const SPREAD_LIMITS = [0.5, 3]; // Ratios beyond these are arrows at the edge.
const SPREAD_TICKS = [0.5, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3];
const LEAST_TREND_SPAN = 0.06;

const inlinePicture = (kind, label, ...children) =>
  svg("svg", { class: `inline ${kind}`, role: "img", "aria-label": label }, children);
const upright = (x, kind, inset = 0) =>
  svg("line", { class: kind, x1: x, x2: x, y1: `${inset}%`, y2: `${100 - inset}%` });

// One logarithmic scale for several spreads, so that they can be read against each other.
function spreadScale(ratios) {
  const [lowest, highest] = SPREAD_LIMITS;
  const low = Math.max(lowest, least([0.9, ...ratios]));
  const high = Math.min(highest, greatest([1.1, ...ratios]));
  const share = (ratio) => Math.log(Math.max(low, Math.min(ratio, high)) / low) / Math.log(high / low);
  const ticks = [];
  for (const tick of sorted(SPREAD_TICKS, (each) => Math.abs(Math.log(each)))) {
    const isClear = ticks.every((other) => Math.abs(share(other) - share(tick)) > 0.15);
    if (tick >= low && tick <= high && isClear) ticks.push(tick);
  }
  return { low, high, ticks, at: (ratio) => `${(4 + 92 * share(ratio)).toFixed(2)}%` };
}

// Makes a table's head, with the scale above its column of spreads.
function spreadHead(scale) {
  const label = (tick) => svg("text", { x: scale.at(tick), y: "80%", "text-anchor": "middle" }, `${tick}×`);
  const axis = inlinePicture("spread-axis", "Each row's ratio", scale.ticks.map(label));
  return ({ title, kind }) => el("th", { scope: "col", class: kind }, kind === "picture" ? axis : title);
}

// A dot for each of `dots`, which have a `ratio`, a `name` and an `href`, and a bar at their mean.
function spread(dots, mean, scale) {
  const draw = ({ ratio, name, href }, i) => {
    const [x, y] = [scale.at(ratio), `${25 + 50 * ((0.5 + i * 0.618) % 1)}%`]; // Staggered, so that equal ones show.
    const arrow = ratio > scale.high ? "M-3,-4l7,4l-7,4z" : ratio < scale.low && "M3,-4l-7,4l7,4z";
    const shape = arrow ? svg("svg", { x, y }, svg("path", { d: arrow })) : svg("circle", { cx: x, cy: y, r: 3.5 });
    const title = svg("title", {}, `${name}: ${ratioText(ratio)}`);
    return svg("a", { href, tabindex: -1, class: ratio < 1 ? "slower" : "faster" }, title, shape);
  };
  const ratios = dots.map(({ ratio }) => ratio);
  return inlinePicture(
    "spread",
    `From ${ratioText(least(ratios))} to ${ratioText(greatest(ratios))}`,
    scale.ticks.map((tick) => upright(scale.at(tick), tick === 1 ? "level" : "grid")),
    dots.map(draw),
    mean >= scale.low && mean <= scale.high && upright(scale.at(mean), "mean", 12),
  );
}

// `lines` are lists of [x, y].
function sparkline(lines) {
  const [xs, ys] = [0, 1].map((i) => lines.flat().map((point) => point[i]));
  const x = makeScale({ kind: "time" }, xs, [0, 100]).pixel;
  const y = makeScale({ kind: "linear", leastSpan: LEAST_TREND_SPAN }, ys, [100, 0]).pixel;
  const d = lines.map((points) => `${pathThrough(points.map((point) => [x(point[0]), y(point[1])]))}h0`).join("");
  const stretched = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("path", { d }));
  const last = svg("circle", { cx: `${x(xs.at(-1))}%`, cy: `${y(ys.at(-1))}%`, r: 2.5 });
  return inlinePicture("sparkline", `The mean over ${counted(xs.length, "night")}`, stretched, last);
}

// From `start` to `end`, both between 0 and 1.
function bar(start, end, kind) {
  const [x, width] = [Math.min(start, end), Math.abs(end - start)].map((share) => `${(share * 100).toFixed(1)}%`);
  return svg(
    "svg",
    { class: `inline bar ${kind}`, "aria-hidden": "true" },
    svg("rect", { x, width, height: "100%", rx: 2 }),
  );
}
