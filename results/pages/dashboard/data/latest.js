// The latest results. A site has devices, a device has families, and a family has a row for each candidate.
"use strict";

let loadedSite = null;

async function loadSite() {
  return (loadedSite ??= siteFrom(await loadEntries("latest.js")));
}

const byMetric = (metrics, measures) => Object.fromEntries(metrics.map(({ name }, i) => [name, measures[i]]));

// In the file, each device is followed by its families and then by its rows.
function siteFrom([{ metrics }, ...entries]) {
  const devices = [];
  for (const entry of entries) {
    const device = devices.at(-1);
    if (entry.device) {
      const { device: name, runs } = entry;
      devices.push({ gone: [], ceilings: {}, ...entry, name, metrics, lastRun: runs.at(-1), families: [], rows: [] });
    } else if (entry.file) {
      device.families.push({ means: [], ...entry, name: entry.kernel, device, rows: [] });
    } else if (entry.gone) {
      device.gone.push({ ...entry, device, findings: findingsOf(entry, device) });
    } else {
      const row = rowFrom(entry, device);
      device.rows.push(row);
      row.family.rows.push(row);
    }
  }
  const idleLast = sorted(devices, (device) => day(device.lastRun.at), true);
  return { metrics, devices: idleLast, rows: idleLast.flatMap((device) => device.rows) };
}

function rowFrom(entry, device) {
  const [baseline, theirs, theirUnit] = entry.baseline ?? [];
  return {
    config: "",
    marks: [],
    peers: [],
    ...entry,
    device,
    family: device.families.find(({ name }) => name === entry.kernel),
    run: device.runs.find(({ id }) => id === entry.run),
    values: byMetric(device.metrics, entry.measures),
    findings: findingsOf(entry, device),
    baseline,
    theirs,
    theirUnit,
  };
}

function findingsOf({ findings = [] }, device) {
  const isNew = ({ steps }) => steps.at(-1).run === device.lastRun.id;
  return sorted(
    findings.map((finding) => ({ ...finding, isNew: isNew(finding) })),
    rankOf,
  );
}

// A family's notes, and for each of its rows the method and every implementation's result.
async function loadDetails(family) {
  const [{ notes }, ...entries] = await loadEntries(`details/${family.file}`);
  const withValues = (impl) => ({ ...impl, values: byMetric(family.device.metrics, impl.measures) });
  const rows = entries.map((entry) => ({ config: "", params: {}, ...entry, impls: entry.impls.map(withValues) }));
  const byName = new Map(rows.map((row) => [configOf(row), row]));
  return { notes, rows, of: (row) => byName.get(configOf(row)) };
}

function findDevice(site, name) {
  const device = site.devices.find((each) => each.name === name);
  if (!device) throw new Error(`There are no results for ${name ?? "a GPU without a name"}`);
  return device;
}

function findFamily(device, name) {
  const family = device.families.find((each) => each.name === name);
  if (!family) throw new Error(`${name} on ${device.name} is not among the latest results`);
  return family;
}

// Equal for the same row on any device or night.
const rowKey = ({ kernel, config, mode, impl }) => JSON.stringify([kernel, config ?? "", mode, impl]);
