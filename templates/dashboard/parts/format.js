// Numbers, dates and names as text.
"use strict";

const DAY_MS = 86400e3;
const MICROSECONDS = "µs";

const day = (at) => at.slice(0, 10);
const minute = (at) => `${day(at)} ${at.slice(11, 16)}`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const configOf = (row) => (row.mode === "fwd" ? row.config : `${row.config} (${row.mode})`);
const nameOf = (row) => `${row.kernel} ${configOf(row)}`;

// At least three digits, however small the value.
function figure(value, decimals) {
  if (value == null) return null;
  if (value >= 10 ** (2 - decimals) || value === 0) return value.toFixed(decimals);
  return value < 1e-4 ? value.toExponential(2) : value.toPrecision(3);
}

const ratioText = (ratio) => figure(ratio, 3);
const intervalText = ({ low, high }) => low && `${ratioText(low)}–${ratioText(high)}`;
const withUnit = (text, unit) => text && `${text} ${unit ?? ""}`.trim();
const timeText = (time, unit) => withUnit(figure(time, 2), unit);
const shareText = (share) => (share == null ? null : `${Math.round(share * 100)}%`);

// `holder` has `values` by metric, and the `unit` of its time, which is a rate's if a script gave a rate.
const unitOf = (metric, holder) => (metric.name === "time" ? holder.unit : metric.unit);
const metricText = (metric, holder) =>
  withUnit(figure(holder.values[metric.name], metric.decimals), unitOf(metric, holder));

function percentText(fraction) {
  if (fraction == null) return null;
  const digits = Math.abs(fraction * 100).toFixed(1);
  return `${Number(digits) ? (fraction < 0 ? "−" : "+") : ""}${digits}%`;
}

// `slowdown` is the time over the earlier time, less 1.
const slowdownText = (slowdown) =>
  slowdown > 0 ? `${(slowdown * 100).toFixed(1)}% slower` : `${(100 / (1 + slowdown) - 100).toFixed(1)}% faster`;

// The judge writes plain ASCII.
const withMicroSign = (text) => text?.replace(/(\d) ?us\b/g, `$1 ${MICROSECONDS}`);
