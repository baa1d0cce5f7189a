"""Finds the first slow or wrong commit, for `nightbench bisect` and for the nightly run."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ..config import Config
from ..errors import NightbenchError
from ..metrics import NAMES
from ..records import TIME, Key, Verdict
from ..repos.ancestry import Ancestry
from ..repos.checkout import resolve
from ..repos.versions import Pins, held_pins, latest_benchmarks, moving_repo, trees_at
from ..runner.leased import LeasedDevices
from ..runner.plan import Selection
from ..runner.worker import Stopped
from ..runner.workspace import Workspace
from .commit_search import CommitSearch, briefly, confirming_reruns, in_words
from .compare import compare_sides, version
from .results import Bisection, Blame, Comparison
from .side import Side
from .side_by_side import SideBySide
from .speedups import Change

log = logging.getLogger(__name__)

RowImpl = tuple[Key, str]  # a row and an implementation


def bisect(config: Config, repo: str | None, good_ref: str, bad_ref: str, selection: Selection) -> Bisection:
    repo = moving_repo(config, repo, good_ref, bad_ref)
    good_sha, bad_sha = resolve(config, repo, good_ref), resolve(config, repo, bad_ref)
    Ancestry(config, repo).require_order(good_sha, bad_sha)
    held = held_pins(config, repo)
    good, bad = held | {repo: good_sha}, held | {repo: bad_sha}
    trees = trees_at(config, bad, newer=latest_benchmarks(config, repo, bad_sha))
    trees_at(config, good, newer=trees)  # The ends are built before the GPU is held.
    with (
        LeasedDevices(Workspace(config, trees, config.measure.method())) as devices,
        SideBySide(devices) as side_by_side,
    ):
        a, b = side_by_side.sides_at(good, bad)
        changes = compare_sides(devices, side_by_side, a, b, selection, max(1, config.rerun.times))
        ends = Comparison(repo, version(a, good_ref), version(b, bad_ref), changes, side_by_side.sample)
        lost = ((change, metric) for metric in NAMES for change in _worst_first(ends.candidates, metric))
        worst, metric = next(lost, (None, TIME))
        if worst is None:
            return Bisection(ends, None, [], Blame(_why_no_search(ends)))
        log.info("following %s %s %s %s: %s", *worst.key, worst.impl, in_words(worst, metric))
        search = CommitSearch(side_by_side, worst, b, metric)
        return Bisection(ends, worst, search.steps, search.in_repo(repo, good, bad_sha), metric)


def blame(
    devices: LeasedDevices, good: Pins, bad: Pins, key: Key, impl: str, deadline: float, metric: str = TIME
) -> Blame:
    """Search on a lease that the caller holds, until `deadline` on the monotonic clock.

    `impl` may be wrong at `bad`, or worse in `metric`. It raises only if the devices are stopped.
    """
    config = devices.workspace.config
    moved = [repo for repo in config.repos if good[repo] != bad[repo]]
    if not moved:
        return Blame("No repo moved, so no commit is the cause.")
    ranges = ", ".join(f"{repo} {good[repo][:12]}..{bad[repo][:12]}" for repo in moved)
    with SideBySide(devices, deadline) as side_by_side:
        try:
            for repo in moved if not side_by_side.out_of_time else ():
                resolve(config, repo, good[repo])  # It will be run, so it must still be on a branch.
            bad_end, changes = _compare_lines(side_by_side, good, bad, [(key, impl)], metric)
            if not changes:
                return Blame(f"The row cannot be measured at both ends of {ranges}.")
            if not _got_worse(changes[0], metric):
                found = in_words(changes[0], metric)
                return Blame(f"Side by side, the ends of {ranges} confirm no loss: {found}.")
            return CommitSearch(side_by_side, changes[0], bad_end, metric).among_repos(good, bad)
        except NightbenchError as error:
            if side_by_side.out_of_time:
                return Blame(f"Time ran out: it is somewhere in {ranges}.")
            if isinstance(error, Stopped):
                raise
            return Blame(f"{ranges} cannot be searched: {briefly(error, config)}.")


def also_blamed(
    devices: LeasedDevices, known: Blame, lines: Sequence[RowImpl], deadline: float, metric: str = TIME
) -> dict[RowImpl, Blame]:
    """Those of `lines` that an already blamed commit makes worse or wrong, at the cost of one comparison."""
    if not (known.repo and known.sha and lines):
        return {}
    with SideBySide(devices, deadline) as side_by_side:
        try:
            _, changes = _compare_lines(
                side_by_side, known.before, known.before | {known.repo: known.sha}, lines, metric
            )
        except NightbenchError as error:
            if isinstance(error, Stopped) and not side_by_side.out_of_time:
                raise
            log.warning("no further rows were tried at %s: %s", known.sha[:12], error)
            return {}
    return {
        (change.key, change.impl): replace(
            known, note=f"Against its parent it is {_against(change, metric)}."
        )
        for change in _worst_first(changes, metric)
    }


def _compare_lines(
    side_by_side: SideBySide, old: Pins, new: Pins, lines: Sequence[RowImpl], metric: str
) -> tuple[Side, list[Change]]:
    a, b = side_by_side.sides_at(old, new)
    reruns = confirming_reruns(side_by_side)
    kernels = list({key[0] for key, _ in lines})
    side_by_side.survey(a, b, kernels, len(kernels) * (1 + reruns))
    keys = [key for key in dict.fromkeys(key for key, _ in lines) if a.blank(key) and b.blank(key)]
    changes = side_by_side.compare(a, b, keys, reruns, metric=metric)
    return b, [change for change in changes if (change.key, change.impl) in lines]


def _worst_first(changes: Sequence[Change], metric: str) -> list[Change]:
    def kept(change: Change) -> float:
        found = change.metrics.get(metric)
        return found.a / found.b if found else change.speedup or 0

    return sorted((change for change in changes if _got_worse(change, metric)), key=kept)


def _got_worse(change: Change, metric: str) -> bool:
    if change.verdict == Verdict.WRONG:
        return bool(change.a_us or change.a_value)
    return metric in change.regressed_metrics or (
        change.verdict == Verdict.BASELINE_MOVED and (change.speedup or 1) < 1
    )


def _against(change: Change, metric: str) -> str:
    return Verdict.WRONG if change.verdict == Verdict.WRONG else in_words(change, metric)


def _why_no_search(ends: Comparison) -> str:
    verdicts = {change.verdict for change in ends.candidates}
    if Verdict.WRONG in verdicts:
        return "What is wrong at BAD is not right at GOOD either, so give another GOOD."
    if ends.unchecked:
        return "A candidate cannot be checked at BAD, so mend its baseline or its reference first."
    if Verdict.FAILED in verdicts or not any(change.speedup for change in ends.candidates):
        return "The ends cannot be compared on every row, so there is nothing to search for."
    if Verdict.UNSURE in verdicts:
        return "No difference between the ends could be confirmed, so there is nothing to search for."
    if Verdict.IMPROVED in verdicts:
        return "BAD is faster than GOOD, not slower, so there is nothing to search for."
    return "The ends do not differ: no candidate is slower or wrong at BAD."
