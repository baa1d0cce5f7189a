// A finding is one thing that the judge says of a row. Its steps tell when, by how much and through what.
"use strict";

const CAUSES = { commit: "a commit", environment: "the environment", baseline: "the baseline", machine: "the machine" };

const findingBadge = (finding) => badge(finding.state, finding.known ? "plain" : undefined);

// Worst first: what is new, then what is still open, then other moves, and last what is known.
function rankOf(finding) {
  const isTrouble = ["bad", "warn"].includes(toneOf(finding.state));
  const urgency = finding.known ? 3 : !isTrouble ? 2 : finding.isNew || finding.state === "wrong" ? 0 : 1;
  return [urgency, severityOf(finding.state), -Math.abs(finding.slowdown ?? 0)];
}

// The one statement of how much, for a finding or a step. Every view takes it from here.
function sizeOf({ slowdown, baseline, metric, before, after }, device) {
  if (!metric) return slowdown && `${baseline ?? ""} ${slowdownText(slowdown)}`.trim();
  const { title, decimals, unit } = device.metrics.find(({ name }) => name === metric);
  return `${title.toLowerCase()} ${figure(before, decimals)} to ${withUnit(figure(after, decimals), unit)}`;
}

function sinceOf(finding, device) {
  const { at } = finding.steps[0];
  if (!at) return null;
  if (finding.steps[0].run === device.lastRun.id) return "in the last run";
  const days = Math.round((Date.parse(day(device.lastRun.at)) - Date.parse(day(at))) / DAY_MS);
  return `since ${day(at)}${days > 0 ? ` (${counted(days, "day")})` : ""}`;
}

// Who did it: what the rows of one step share.
function blameOf(step, device) {
  if (step.firstBad) return [bold(describeFirstBad(step, device.lastRun)), " ", quiet(step.bisectNote)];
  const parts = [
    step.cause && `Cause: ${CAUSES[step.cause] ?? step.cause}`,
    step.commits && ["Commits: ", joined(step.commits.map(describeCommits), ", ")],
    step.changed && `Changed: ${step.changed.join("; ")}`,
  ];
  return joined(parts, " · ");
}

function describeStep(step, device) {
  const lines = [
    blameOf(step, device),
    step.why && [bold("Why: "), withMicroSign(step.why)],
    withMicroSign(step.reason),
    step.proof && quiet(`Measured ${step.proof}`),
    !step.firstBad && step.bisectNote && quiet(`Bisection: ${step.bisectNote}`),
  ];
  return lines.filter((each) => each && each.length !== 0).map((each) => line(each));
}

function describeFinding(finding, device) {
  const size = sizeOf(finding, device);
  const summary = joined([size && bold(size), sinceOf(finding, device)], " ");
  const stepItem = (step) =>
    el("li", {}, line(bold(day(step.at)), `: ${sizeOf(step, device)}`), describeStep(step, device));
  return el(
    "div",
    { class: `finding ${finding.known ? "plain" : toneOf(finding.state)}` },
    line(findingBadge(finding), " ", summary),
    finding.known && line(`Known: ${finding.known}`),
    finding.steps.length > 1 ? el("ol", {}, finding.steps.map(stepItem)) : describeStep(finding.steps[0], device),
  );
}
