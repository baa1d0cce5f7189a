// Commits as text, and as links where their repo has a web page.
"use strict";

const pinsOf = (run) => (run.sources ?? []).filter((source) => source.sha);
const shortSha = (sha) => el("code", { title: sha }, sha.slice(0, 10));

function repoLink(source, path, content) {
  const hasPage = /^https?:\/\//i.test(source?.url ?? "");
  return hasPage ? link(`${source.url.replace(/\/+$/, "")}/${path}`, content) : content;
}

const commitLink = (source, sha) => repoLink(source, `commit/${encodeURIComponent(sha)}`, shortSha(sha));

function describeSource(source) {
  const version = source.sha ? commitLink(source, source.sha) : source.version;
  return joined([source.name, version, source.dirty && tags(["dirty"]), source.subject && quiet(source.subject)], " ");
}

// Each repo whose commit differs between two runs, with the earlier commit as `from`.
function commitsBetween(earlier, later) {
  return pinsOf(later).flatMap((pin) => {
    const from = pinsOf(earlier).find(({ name }) => name === pin.name)?.sha;
    return from && from !== pin.sha ? [{ ...pin, from }] : [];
  });
}

function describeCommits(range) {
  const path = `compare/${encodeURIComponent(range.from)}...${encodeURIComponent(range.sha)}`;
  return [range.name, " ", repoLink(range, path, [shortSha(range.from), "..", shortSha(range.sha)])];
}

// `blamed` is a step or a night.
function describeFirstBad(blamed, run) {
  const source = pinsOf(run).find(({ name }) => name === blamed.firstBadRepo);
  return ["First bad commit: ", joined([blamed.firstBadRepo, commitLink(source, blamed.firstBad)], " ")];
}
