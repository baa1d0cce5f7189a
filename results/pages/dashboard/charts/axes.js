// An axis maps values to pixels and chooses its ticks. Its `kind` is "linear", "log" or "time".
"use strict";

const HOUR_MS = 3600e3;
const ROOM = 0.06; // beyond the outermost values, as a share of the axis

// `axis` may also have `fromZero`, `leastSpan` (a share of its values) and `ticks`.
function makeScale(axis, values, [firstPixel, lastPixel]) {
  const [forth, back] = axis.kind === "log" ? [Math.log, Math.exp] : [Number, Number];
  const [low, high] = extentOf(axis, values).map(forth);
  const room = (high - low) * (axis.kind === "time" ? ROOM / 3 : ROOM);
  const [from, to] = [axis.fromZero ? 0 : low - room, high + room];
  const pixel = (value) => firstPixel + ((forth(value) - from) / (to - from)) * (lastPixel - firstPixel);
  const value = (at) => back(from + ((at - firstPixel) / (lastPixel - firstPixel)) * (to - from));
  const ticks = (count) => {
    const found = axis.ticks?.map(numberTick) ?? TICKS[axis.kind](back(from), back(to), count);
    return found.filter((tick) => tick.value >= back(from) && tick.value <= back(to));
  };
  return { pixel, value, ticks };
}

// Wide enough that noise does not look like news.
function extentOf(axis, values) {
  const [low, high] = [least(values), greatest(values)];
  if (axis.kind === "time") return high > low ? [low, high] : [low - HOUR_MS, high + HOUR_MS];
  const lacking = Math.max(0, (high || 1) * (axis.leastSpan ?? 0.05) - (high - low));
  return [low - lacking / 2, high + lacking / 2];
}

function numberTick(value) {
  const size = Math.abs(value);
  if (size && size < 1e-3) return { value, text: Number(value.toPrecision(3)).toExponential() };
  if (size < 1e6) return { value, text: value.toLocaleString("en", { maximumSignificantDigits: 6 }) };
  const thousands = Math.min(5, Math.floor(Math.log10(size) / 3));
  return { value, text: `${Number((value / 1000 ** thousands).toPrecision(4))}${"MGTP"[thousands - 2]}` };
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.max(0, Math.floor(to / step) - first + 1) }, (_, i) => (first + i) * step + 0);
}

function linearTicks(from, to, count) {
  const rough = (to - from) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.75) * power;
  return multiples(step, from, to).map(numberTick);
}

function logTicks(from, to, count) {
  const decades = Math.log10(to / from);
  if (decades < 1.1) return linearTicks(from, to, count);
  const factors = decades * 3 <= count * 1.3 ? [1, 2, 5] : decades * 2 <= count * 1.3 ? [1, 3] : [1];
  const powers = multiples(Math.ceil(decades / count / 1.3), Math.floor(Math.log10(from)), Math.log10(to));
  return powers.flatMap((power) => factors.map((factor) => numberTick(Number(`${factor}e${power}`))));
}

function timeTicks(from, to, count) {
  const tick = (value, parts) => ({ value, text: new Date(value).toLocaleString("en", { timeZone: "UTC", ...parts }) });
  const rough = (to - from) / count;
  const minutes = [1, 5, 15, ...[1, 3, 6, 12, 24, 48, 96, 168, 336].map((hours) => hours * 60)];
  const step = minutes.map((each) => (each * HOUR_MS) / 60).find((each) => each >= rough);
  const [clock, date] = [
    { timeStyle: "short", hourCycle: "h23" },
    { month: "short", day: "numeric" },
  ];
  if (step) return multiples(step, from, to).map((at) => tick(at, at % DAY_MS ? clock : date));
  const monthOf = (at) => new Date(at).getUTCFullYear() * 12 + new Date(at).getUTCMonth();
  const months = [1, 2, 3, 6].find((each) => each * 31 * DAY_MS >= rough) ?? 12 * Math.ceil(rough / (366 * DAY_MS));
  const starts = multiples(months, monthOf(from), monthOf(to)).map((month) => Date.UTC(month / 12, month % 12));
  return starts.map((at) => tick(at, { month: "short", year: "numeric" }));
}

const TICKS = { linear: linearTicks, log: logTicks, time: timeTicks };
