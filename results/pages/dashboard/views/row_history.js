// A row over time: its charts, and the same nights as tables.
"use strict";

const MOST_OPEN_EVENTS = 8;

const isMeasured = (night) => night.status === "ok";
const stateOfNight = (night) => (isMeasured(night) ? night.verdict : night.status);

async function historyCard(row, period) {
  const content = await loadNights(row, period).then((nights) => historyOf(row, nights), noHistory);
  return card("history", ["History", periodTabs(period)], content);
}

function historyOf(row, nights) {
  const measured = nights.filter(isMeasured);
  const changes = new Map(measured.slice(1).map((night, i) => [night, ratioChanges(measured[i], night)]));
  const isEvent = (night, i) =>
    changes.get(night)?.length ||
    (isMeasured(night) ? night.verdict && !night.open : night.status !== nights[i - 1]?.status);
  const events = nights.filter(isEvent);
  const list = (name, shown, isOpen) => {
    const section = folded(`${name} (${shown.length})`);
    const fill = () => section.children.length > 1 || section.append(nightsTable(row, shown, changes));
    if (isOpen) fill();
    return filledIn(section, { open: isOpen, ontoggle: fill }, []);
  };
  const few = `This row has ${counted(measured.length, "result")} in this period, and a chart needs two.`;
  return [
    nights.length > 1 && measured.length ? rowCharts(row, nights) : hint(few),
    events.length && list("Changes, failures and breaks", events, events.length <= MOST_OPEN_EVENTS),
    nights.length > 1 && list("Every night", nights, false),
  ];
}

function stateLine(night) {
  const state = stateOfNight(night);
  const marks = [...(night.open ? ["still open"] : []), ...(night.marks ?? [])];
  return (state || marks.length) && joined([state && badge(state), tags(marks), withMicroSign(night.reason)], " ");
}

function nightsTable(row, nights, changes) {
  const remarks = (night) => [
    stateLine(night),
    changes.get(night)?.length && `Not comparable with the result before: ${changes.get(night).join("; ")}`,
    night.firstBad && describeFirstBad(night, night.run),
    ...(night.run?.sources ?? []).map(describeSource),
  ];
  const columns = [
    {
      title: "Night",
      kind: "name date",
      cell: (night) => (night.run ? link(nightAddress(row.family, night.run), minute(night.at)) : minute(night.at)),
    },
    { title: "Ours", kind: "number", cell: (night) => timeText(night.values.time, night.unit) },
    {
      title: "Baseline",
      kind: "number",
      cell: (night) => night.theirs && baselineCell({ ...night, theirUnit: night.unit }),
    },
    { title: "Ratio", kind: "number", cell: (night) => ratioText(night.ratio) },
    {
      title: "What happened",
      kind: "wide",
      cell: (night) =>
        remarks(night)
          .filter(Boolean)
          .map((remark) => line(remark)),
    },
  ];
  return table(columns, [...nights].reverse());
}
