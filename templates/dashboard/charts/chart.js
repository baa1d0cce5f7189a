// A chart with its title and legend, drawn again whenever its size changes. It takes:
//
//   title, caption   text above it
//   x, y             axes, as axes.js describes them; `include` lists values that must be in view
//   series           each with a `name`, a `color` (a number), and `lines` (lists of points) or `dots`
//   guides           grey lines, each with a `heightAt` function and perhaps a `name`
//   breaks           x values, drawn as dotted rules
//   strip            points with no y, below the others, so that a failure is never read as a value
//
// A point has x and y, and perhaps `low` and `high`, a `tip` function, an `href`, a `shape` and a `tone`.
"use strict";

const COLORS = 6;

function chart(contents) {
  const series = contents.series.filter((each) => pointsOf(each).length);
  if (!series.length) return null;
  const label = `${contents.title}. The arrow keys go through its points.`;
  const area = el("div", { class: "area", tabindex: 0, role: "application", "aria-label": label }, svg("svg", {}));
  const zoomOut = el("button", { hidden: true, onclick: () => zoom() }, "Zoom out");
  const hidden = new Set();
  let [drawn, range] = [{ targets: [] }, null];

  function draw() {
    drawn = drawChart(
      within(range, { ...contents, series: series.filter((each) => !hidden.has(each)) }),
      area.clientWidth,
      area.clientHeight,
    );
    area.firstChild.replaceWith(drawn.picture);
  }

  function zoom(...ends) {
    range = ends.length ? ends : null;
    zoomOut.hidden = !range;
    draw();
  }

  function legendEntry(each) {
    const onclick = () => {
      if (!hidden.delete(each) && hidden.size < series.length - 1) hidden.add(each);
      button.ariaPressed = !hidden.has(each);
      draw();
    };
    const button = el(
      "button",
      { "aria-pressed": "true", onclick },
      el("i", { class: `color-${each.color}` }),
      each.name,
    );
    return button;
  }

  followPointer(area, () => drawn, contents.x.kind === "time" && zoom);
  new ResizeObserver(() => area.clientWidth && draw()).observe(area);
  const legend = el("div", { class: "legend" }, contents.legend !== false && series.map(legendEntry), zoomOut);
  const caption = el("figcaption", {}, el("h3", {}, contents.title), " ", contents.caption && quiet(contents.caption));
  return el("figure", { id: contents.id, class: "chart" }, caption, area, legend);
}

// The part of a chart between two x values, unless no value lies there.
function within(range, contents) {
  if (!range) return contents;
  const isInside = (x) => x >= range[0] && x <= range[1];
  const cut = (points = []) => points.filter((point) => isInside(point.x));
  const series = contents.series.map((each) => {
    return { ...each, lines: each.lines?.map(cut).filter((points) => points.length), dots: cut(each.dots) };
  });
  const part = { series, strip: cut(contents.strip), breaks: contents.breaks?.filter(isInside) };
  return series.flatMap(pointsOf).length ? { ...contents, ...part, x: { ...contents.x, include: range } } : contents;
}
