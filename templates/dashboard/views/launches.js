// What each implementation of a row launches in one call.
"use strict";

const dimensions = (sizes) => sizes?.join("×");

function launchesCard(row, details) {
  const traced = details.impls.filter((impl) => impl.launches);
  const oursFirst = sorted(traced, (impl) => Number(impl.name !== row.impl));
  const section = (impl) => {
    const count = impl.launchCount ?? impl.launches.length;
    const title = `${impl.name}: ${count} ${count === 1 ? "launch" : "launches"} in a call`;
    return filledIn(folded(title, launchesTable(impl.launches)), { open: impl.name === row.impl }, []);
  };
  return traced.length && card("launches", "Launches", oursFirst.map(section));
}

// It has only the columns of which something is known.
function launchesTable(launches) {
  const total = sum(launches.map(({ time }) => time ?? 0));
  const number = (title, cell) => ({ title, kind: "number", cell });
  const columns = [
    { title: "Kernel", kind: "name", cell: launchName },
    { title: "", kind: "share", cell: ({ time }) => time && bar(0, time / total, "color-0") },
    number("Time", ({ time }) => timeText(time, MICROSECONDS)),
    number("Grid", ({ grid }) => dimensions(grid)),
    number("Block", ({ block }) => dimensions(block)),
    number("Registers", ({ registers }) => registers && `${registers}`),
    number("Spills", ({ spills }) => spills != null && el("span", { class: spills ? "warn" : null }, `${spills} B`)),
    number("Shared memory", ({ shared }) => shared != null && `${(shared / 1024).toFixed(1)} KiB`),
  ];
  const known = columns.filter(({ cell }) => launches.some(cell));
  return table(known, launches);
}

function launchName({ name, fullName, count, settings }) {
  return [el("code", { title: fullName }, name), count && quiet(` ${count} times`), settings && hint(settings)];
}
