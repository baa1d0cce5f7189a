// One row: what the judge found, its latest result, its history, its launches and how to measure it again.
"use strict";

async function rowView(site, options) {
  const family = findFamily(findDevice(site, options.gpu), options.kernel);
  const row = family.rows.find((each) => rowKey(each) === rowKey(options));
  if (!row) throw new Error(`${nameOf(options)} on ${options.gpu} is not among the latest results`);
  const [familyDetails, history] = await Promise.all([loadDetails(family), historyCard(row, periodOf(options))]);
  const details = familyDetails.of(row);
  const isOfRow = ({ rows }) => !rows.length || rows.includes(configOf(row));
  const notes = familyDetails.notes.filter(isOfRow).map((note) => ({ ...note, rows: [] }));
  const path = [link("#", "Overview"), row.device.name, link(familyAddress(row), row.kernel)];
  const content = [
    heading(nameOf(row), [pageLink(family.page ?? row.device.page)], joined(path, " / ")),
    card(
      "latest",
      null,
      summaryOf(row),
      row.findings.map((finding) => describeFinding(finding, row.device)),
      tilesOf(row),
      notesList(notes),
    ),
    history,
    card("implementations", "Implementations", implementationsTable(row, details)),
    launchesCard(row, details),
    otherDevicesCard(row, site),
    card("commands", "Reproduce", commandList(row, details), factsOf(row, details)),
  ];
  return { title: `${nameOf(row)} on ${row.device.name}`, content };
}

function summaryOf(row) {
  const state = !row.findings.length && badgesOf(row);
  const reason = state && row.reason;
  return line(joined([bold(row.impl), row.path && quiet(row.path), state, reason, tags(marksOf(row))], " "));
}

function tilesOf(row) {
  if (row.status !== "ok") return null;
  const [time, ...metrics] = row.device.metrics;
  const rates = [withUnit(figure(row.tflops, 0), "TFLOP/s"), withUnit(figure(row.gbps, 0), "GB/s")];
  const [rate, otherRate] = rates.filter(Boolean);
  const tiles = [
    [
      row.unit === MICROSECONDS ? time.title : "Rate",
      metricText(time, row),
      row.baseline && `${row.baseline} ${timeText(row.theirs, row.theirUnit)}`,
    ],
    ["Ratio", ratioText(row.ratio), row.low && `95%: ${intervalText(row)}`],
    ["Rate", rate, row.share == null ? otherRate : `${shareText(row.share)} of the ceiling`],
    ...metrics.map((metric) => [metric.title, metricText(metric, row)]),
  ];
  const tile = ([title, value, below]) =>
    value && el("div", {}, el("dt", {}, title), el("dd", {}, bold(value), below && hint(below)));
  const quotient = row.low && ratioText(row.theirs / row.values.time);
  const differs = quotient && quotient !== ratioText(row.ratio);
  return [el("dl", { class: "tiles" }, tiles.map(tile)), differs && hint(`${PAIRING} Here that is ${quotient}.`)];
}

function implementationsTable(row, details) {
  const impls = sorted(details.impls, (impl) => [timeOf(impl), ROLES.indexOf(impl.role)]);
  const longest = greatest(impls.map(timeOf));
  const color = (impl) => (impl.name === row.impl ? "color-0" : impl.name === row.baseline ? "color-1" : "quiet");
  const picture = (impl) =>
    impl.status === "ok" ? timeOf(impl) && bar(0, timeOf(impl) / longest, color(impl)) : badge(impl.status);
  const metrics = row.device.metrics.filter(({ name }) => impls.some((impl) => impl.values[name] != null));
  const about = (impl) => [impl.role, impl.path, impl.onCpu && "on the CPU"].filter(Boolean).join(", ");
  const columns = [
    { title: "Name", kind: "name", cell: (impl) => [bold(impl.name), " ", quiet(about(impl))] },
    { title: "", kind: "picture", cell: picture },
    ...metrics.map((metric) => ({ title: metric.title, kind: "number", cell: (impl) => metricText(metric, impl) })),
  ];
  return table(columns, impls);
}

function otherDevicesCard(row, site) {
  const rows = site.rows.filter((other) => other.kernel === row.kernel && rowKey(other) === rowKey(row));
  const [, ...usual] = usualColumns([row]);
  const columns = [
    {
      title: "GPU",
      kind: "name",
      cell: (each) => (each === row ? bold(each.device.name) : link(rowAddress(each), each.device.name)),
    },
    ...usual,
    { title: "Of ceiling", kind: "number", cell: (each) => shareText(each.share) },
    { title: "State", kind: "wide", cell: (each) => [badgesOf(each), " ", tags(marksOf(each))] },
  ];
  return rows.length > 1 && card("devices", "On each GPU", table(columns, rows));
}

function factsOf(row, details) {
  const pairs = (entries) => entries.map(([name, value]) => `${name}=${value}`).join(" ");
  const { attempts } = details.impls.find((impl) => impl.name === row.impl);
  const facts = [
    ["Run", `${row.run.id}, ${minute(row.run.at)}${attempts ? `, ${counted(attempts, "attempt")}` : ""}`],
    ["Code", row.run.sources?.map((source) => line(describeSource(source)))],
    ["Software", details.software?.join("; ")],
    ["Parameters", pairs(Object.entries(details.params).map(([name, value]) => [name, JSON.stringify(value)]))],
    ["Inputs", details.method.inputs],
    ["Method", pairs(settingsOf(details))],
    ["Least move that counts", row.threshold && `${(row.threshold * 100).toFixed(1)}%`],
  ];
  const entry = ([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)];
  return el("dl", { class: "facts" }, facts.map(entry));
}
