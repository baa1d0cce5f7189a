"""Finds the commit that changed one implementation on one row, by measuring commits between two ends."""

import logging
import math
from functools import partial

from ..config import Config
from ..errors import NightbenchError
from ..metrics import METRICS, needs_empty_caches
from ..records import TIME, Role, Verdict
from ..repos.ancestry import Ancestry
from ..repos.versions import Pins
from ..runner.worker import Stopped
from ..runner.workspace import publishable
from .metric_changes import judge_all
from .results import Blame, Step
from .side import Side
from .side_by_side import SideBySide
from .speedups import Change, Pair
from .suspects import Suspects

log = logging.getLogger(__name__)

_MOST_PAIRS = 5  # for a commit that may resemble either end; of so many, an outlier is trimmed
_MOST_OF_IT = 0.75


def in_words(change: Change, metric: str = TIME) -> str:
    """Describe B against A: in time, as a percentage slower or faster."""
    if found := change.metrics.get(metric):
        how = {Verdict.REGRESSED: "worse", Verdict.IMPROVED: "better"}.get(found.verdict, "measured")
        return f"{how} ({METRICS[metric].describe(found.a, found.b)})"
    if change.speedup is None:
        return change.verdict.replace("_", " ") + (f" ({change.reason})" if change.reason else "")
    longer = 1 / change.speedup - 1
    return f"{longer:.1%} slower" if longer >= 0 else f"{change.speedup - 1:.1%} faster"


def loss_in(change: Change, metric: str) -> float | None:
    """On a scale on which the losses of successive commits add up."""
    if metric == TIME:
        return None if change.speedup is None else -math.log(change.speedup)
    found = change.metrics.get(metric)
    return found.b - found.a if found else None


def briefly(error: Exception, config: Config) -> str:
    """The error's first sentence, without a build's log."""
    return publishable(str(error).partition("\n")[0].partition(". ")[0], config)


def confirming_reruns(side_by_side: SideBySide) -> int:
    """The reruns needed for a move that was seen before, where the first pair already counts as one."""
    return max(1, side_by_side.config.rerun.times - 1)


class CommitSearch:
    def __init__(self, side_by_side: SideBySide, symptom: Change, bad_end: Side, metric: str = TIME) -> None:
        """`symptom` is the confirmed change between the ends."""
        self._side_by_side, self._symptom, self._like = side_by_side, symptom, bad_end
        self._metric, self._whole = metric, loss_in(symptom, metric) or 0
        # Other implementations would only cost each commit their compiling. The gate needs a candidate.
        alone = symptom.role == Role.CANDIDATE and symptom.checked_against
        self._impls = (symptom.impl, str(symptom.checked_against)) if alone else ()
        self.steps: list[Step] = []

    def among_repos(self, good: Pins, bad: Pins) -> Blame:
        moved = [repo for repo in good if good[repo] != bad[repo]]
        if len(moved) == 1:
            return self.in_repo(moved[0], good, bad[moved[0]])
        untestable = []
        for repo in moved:
            alone = self._step(repo, good, {**good, repo: bad[repo]})
            if alone:
                return self.in_repo(repo, good, bad[repo])
            untestable += [repo] * (alone is None)
        for repo in untestable:  # It may build only with the others' new commits.
            others = {**bad, repo: good[repo]}
            if self._step(repo, good, others) is False:
                return self.in_repo(repo, others, bad[repo])
        names = " and ".join(moved)
        if untestable:
            return Blame(f"{names} moved, and cannot be measured apart.")
        return Blame(f"Only the combination of the new commits of {names} shows it; none does alone.")

    def in_repo(self, repo: str, good: Pins, bad: str) -> Blame:
        """Move one repo from its commit in `good`, and hold the others still."""
        ancestry = Ancestry(self._side_by_side.config, repo)
        parents = ancestry.between(good[repo], bad)
        if not parents:
            return Blame(f"In {repo}, {good[repo][:12]} is no ancestor of {bad[:12]}.", repo)
        search = Suspects(parents)
        try:
            while commit := search.next_commit():
                log.info("%s: %d commits are left; trying %s", repo, len(search.suspects), commit[:12])
                search.learn(commit, self._step(repo, good, {**good, repo: commit}))
            if len(search.suspects) > 1:
                return _open("Commits that cannot be measured hide the answer", repo, search.suspects)
            (commit,) = search.suspects
            parent = next(each for each in parents[commit] if each in parents or each == good[repo])
            blame = self._confirmed(repo, {**good, repo: parent}, commit)
        except Stopped:
            if not self._side_by_side.out_of_time:
                raise
            return _open("Time ran out", repo, search.suspects)
        branches = [each for each in parents[commit] if each not in parents and each != good[repo]]
        return self._within_merge(blame, repo, branches) if blame.sha else blame

    def _within_merge(self, merge: Blame, repo: str, branches: list[str]) -> Blame:
        """A branch that left before the good end lacks its gains, so it is measured against its own start."""
        ancestry = Ancestry(self._side_by_side.config, repo)
        try:
            for tip in branches:
                fork = ancestry.fork(merge.before[repo], tip)
                start = {**merge.before, repo: fork or tip}
                if start[repo] != tip and self._step(repo, start, {**start, repo: tip}):
                    within = self.in_repo(repo, start, tip)
                    return within if within.sha else merge
        except Stopped:
            if not self._side_by_side.out_of_time:
                raise
        return merge

    def _step(self, repo: str, good: Pins, pins: Pins) -> bool | None:
        """Whether `pins` is nearer to the bad end than to `good`. None if that cannot be measured."""
        speedup = reason = figure = None
        try:
            change = self._measure(good, pins)
            bad, speedup = self._is_bad(change), change.speedup
            reason = in_words(change) if speedup is None else None
            figure = found.b if (found := change.metrics.get(self._metric)) else None
        except Stopped:
            raise
        except NightbenchError as error:
            bad, reason = None, briefly(error, self._side_by_side.config)
        verdict = "skipped" if bad is None else "bad" if bad else "good"
        subject = self._subject(repo, pins[repo])
        self.steps.append(Step(repo, pins[repo], subject, verdict, speedup, reason, figure))
        log.info("%s: %s is %s: %s", repo, pins[repo][:12], verdict, reason or in_words(change, self._metric))
        return bad

    def _measure(self, good: Pins, pins: Pins) -> Change:
        a, b = self._sides(good, pins)
        key, bounds = self._symptom.key, self._side_by_side.config.bounds
        pairs: list[Pair] = []
        if needs_empty_caches(self._metric):
            pairs.append(self._side_by_side.take_cold_turns(a, b, [key], self._impls)[key])
            return self._ours(judge_all(pairs, pairs, 1, bounds))
        while True:
            pairs.append(self._side_by_side.take_turns(a, b, [key], self._impls, fresh=bool(pairs))[key])
            change = self._ours(judge_all(pairs, (), 1, bounds))
            if self._metric == TIME:
                halfway = math.exp(-self._whole / 2)
                unclear = self._whole and (change.speedup_low or 0) < halfway < (change.speedup_high or 0)
            else:
                unclear = abs(self._share(change) - 0.5) < _MOST_OF_IT - 0.5
            if not unclear or len(pairs) == _MOST_PAIRS:
                return change

    def _is_bad(self, change: Change) -> bool | None:
        if self._symptom.verdict == Verdict.WRONG:
            if change.verdict == Verdict.WRONG:
                return True
            return False if (change.b_us or change.b_value) and change.checked_against else None
        return None if loss_in(change, self._metric) is None else self._share(change) > 0.5

    def _share(self, change: Change) -> float:
        """Of the loss between the ends."""
        return (loss_in(change, self._metric) or 0) / self._whole if self._whole else 0

    def _confirmed(self, repo: str, before: dict[str, str], commit: str) -> Blame:
        log.info("%s: confirming %s against its parent", repo, commit[:12])
        doubt = f"The search ends at {commit[:12]} of {repo}, but"
        try:
            a, b = self._sides(before, {**before, repo: commit})
            reruns = confirming_reruns(self._side_by_side)
            key = self._symptom.key
            change = self._ours(self._side_by_side.compare(a, b, [key], reruns, self._impls, self._metric))
        except Stopped:
            raise
        except NightbenchError as error:
            return Blame(
                f"{doubt} its parent cannot be measured: {briefly(error, self._side_by_side.config)}.",
                repo,
                suspects=[commit],
            )
        if self._symptom.verdict == Verdict.WRONG:
            if change.verdict == Verdict.WRONG and (change.a_us or change.a_value):
                note = "It is wrong, and its parent is right, in fresh processes."
                return Blame(note, repo, commit, self._subject(repo, commit), before=before)
            note = f"{doubt} fresh processes do not confirm it against its parent. The fault may come and go."
            return Blame(note, repo, suspects=[commit])
        share, words = self._share(change), in_words(change, self._metric)
        if share > 0 and (
            self._metric in change.regressed_metrics or change.verdict == Verdict.BASELINE_MOVED
        ):
            runs = change.metrics.get(self._metric, change).runs
            note = f"It is {words} than its parent, in {runs} fresh pairs of processes."
            if share < _MOST_OF_IT:
                note += (
                    f" The bad end is {in_words(self._symptom, self._metric)}, so other commits add to it."
                )
            return Blame(note, repo, commit, self._subject(repo, commit), before=before)
        note = (
            f"{doubt} against its parent that commit is {words}, which confirms nothing. "
            "The change may have crept in over several commits."
        )
        return Blame(note, repo, suspects=[commit])

    def _sides(self, old: Pins, new: Pins) -> tuple[Side, Side]:
        a, b = self._side_by_side.sides_at(old, new)
        kernel = self._symptom.kernel
        if unplanned := [side for side in (a, b) if kernel not in side.kernels]:
            for side in unplanned:
                side.expect(2 + confirming_reruns(self._side_by_side))  # It may be the answer, or its parent.
            self._side_by_side.together(*(partial(side.look_up, kernel, self._like) for side in unplanned))
        for side in (a, b):
            if not side.blank(self._symptom.key):
                raise NightbenchError(side.problems[0] if side.problems else "the row is not defined")
        return a, b

    def _ours(self, changes: list[Change]) -> Change:
        for change in changes:
            if change.impl == self._symptom.impl:
                return change
        raise NightbenchError(f"{self._symptom.impl} is not defined")

    def _subject(self, repo: str, commit: str) -> str:
        return Ancestry(self._side_by_side.config, repo).subject(commit)


def _open(why: str, repo: str, suspects: list[str]) -> Blame:
    oldest, newest = suspects[0][:12], suspects[-1][:12]
    left = f"one of {len(suspects)} commits of {repo}, from {oldest} to {newest}"
    if len(suspects) == 1:
        left = f"likely {newest} of {repo}, which was not confirmed"
    return Blame(f"{why}: it is {left}.", repo, suspects=suspects)
