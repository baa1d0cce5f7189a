// Helpers for lists.
"use strict";

const distinct = (values) => [...new Set(values)];
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const geometricMean = (numbers) => Math.exp(sum(numbers.map(Math.log)) / numbers.length);

// The parts that are there, with `gap` between them.
const joined = (parts, gap) => parts.filter(Boolean).flatMap((part, i) => (i ? [gap, part] : [part]));

// Lists of the items with equal keys, in the order in which the keys first come. A key may be a list.
function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

// A sorted copy. A key is a number, text or a list of those; items without one go last either way.
function sorted(items, keyOf, descending = false) {
  const keyed = items.map((item) => ({ item, key: [keyOf(item)].flat() }));
  const order = (a, b) => {
    if (a == null || b == null) return (a == null) - (b == null);
    return (descending ? -1 : 1) * (typeof a === "string" ? NATURAL_ORDER.compare(a, b) : a - b);
  };
  keyed.sort((a, b) => a.key.reduce((found, part, i) => found || order(part, b.key[i]), 0));
  return keyed.map(({ item }) => item);
}

const NATURAL_ORDER = new Intl.Collator("en", { numeric: true }); // n512 before n1024

// Runs of neighbours that pass `has`, cut wherever `belongTogether` fails.
function stretches(items, has, belongTogether) {
  const found = [];
  items.forEach((item, i) => {
    if (!has(item)) return;
    if (i && has(items[i - 1]) && belongTogether(items[i - 1], item)) found.at(-1).push(item);
    else found.push([item]);
  });
  return found;
}
