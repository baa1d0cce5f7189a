"""One leased device, on which two versions of the code take turns."""

import contextlib
import itertools
import logging
import math
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..devices import gpus
from ..errors import NightbenchError
from ..local import home
from ..metrics import NAMES, needs_empty_caches
from ..records import TIME, Attempt, Key, Measurement, Role, Status
from ..repos.tree import Tree
from ..repos.versions import Pins, trees_at
from ..runner.leased import LeasedDevices
from ..runner.worker import Stopped
from .metric_changes import judge_all
from .side import Side
from .speedups import MOST_PAIRS, TOO_FEW_PAIRS, Change, Pair, judge, wants_more_turns

log = logging.getLogger(__name__)

_MOST_TURNS = 4  # of each side, in one pair of processes
_MORE_PAIRS_WITHIN_S = 120  # After this, a row gets more than its reruns only if it seems to move.
_MOST_LATE_PAIRS = 6  # the most that it then gets, unless the move is a candidate's loss
_COLD_PAIRS = 2  # few, since each compiles both sides anew
_MOST_SIDES = 6  # kept for their spare workers, since a search comes back to its latest commits


class _Deadline(threading.Event):
    """Set when time is up or the command stops. The lease's own event stays clear for its further work."""

    def __init__(self, has_passed: Callable[[], bool], stop: threading.Event) -> None:
        super().__init__()
        self._has_passed, self._stop = has_passed, stop

    def is_set(self) -> bool:
        return self._stop.is_set() or self._has_passed()


class SideBySide(contextlib.ExitStack):
    def __init__(self, devices: LeasedDevices, deadline: float = math.inf, card: str | None = None) -> None:
        """On the held device with the UUID `card`, or else on the first."""
        super().__init__()
        if why := gpus.why_one_process(devices.held[0].machine):
            raise NightbenchError(f"two versions cannot be compared: {why}")
        self._devices, self.deadline = devices, deadline
        machines = [device.machine for device in devices.held]
        self._machine = next((each for each in machines if each.device_uuid == card), machines[0])
        self._stop = _Deadline(lambda: self.out_of_time, devices.held[0].stop)
        self._pinned: dict[frozenset[tuple[str, str]], Side] = {}
        self._pairs_started: Counter[str] = Counter()  # by kernel
        self.config = devices.workspace.config
        self.sample: Attempt | None = None  # one that was timed, which tells the machine and the method
        self.so_far: Callable[[], list[Change]] = list  # of the latest `compare`, even if it was interrupted

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def side(self, trees: Sequence[Tree]) -> Side:
        workspace = replace(self._devices.workspace, trees=trees)
        return self.enter_context(Side(workspace, self._machine, self._stop))

    def sides_at(self, a: Pins, b: Pins) -> tuple[Side, Side]:
        """Checked out and built. All other pinned sides leave the card."""
        sides = self._side_at(a), self._side_at(b)
        for other in self._pinned.values():
            if other not in sides:
                other.rest()
        return sides

    def together(self, *functions: Callable[[], None]) -> None:
        """Load several sides at once, unless a self-timed command is among them: loading one times it."""
        if any(entry.command for repo in self.config.repos.values() for entry in repo.self_timed.values()):
            for function in functions:
                function()
            return
        failures: list[NightbenchError] = []

        def contained(function: Callable[[], None]) -> None:
            try:
                function()
            except NightbenchError as error:  # It would stop every device of the lease.
                failures.append(error)

        self._devices.together([partial(contained, function) for function in functions])
        if failures:
            raise failures[0]

    def survey(self, a: Side, b: Side, wanted: Sequence[str], workers: int) -> None:
        """Plan both sides for the `wanted` kernels, or for all. Each will then need about so many workers."""
        for side in (a, b):
            side.expect(1 + workers)
        self.together(partial(a.survey, wanted), partial(b.survey, wanted))
        a.follow_renames(b)

    def compare(
        self,
        a: Side,
        b: Side,
        keys: Sequence[Key],
        reruns: int,
        impls: Collection[str] = (),
        metric: str | None = None,
    ) -> list[Change]:
        """Judge the rows. Those that seem to move get `reruns` fresh pairs, and an open time gets more.

        Given a `metric`, no further pairs are spent on the others.
        """
        from_empty = needs_empty_caches(metric)
        pairs: dict[Key, list[Pair]] = {}
        cold: dict[Key, list[Pair]] = {}
        tests = 0

        def judged(key: Key) -> list[Change]:
            return judge_all(pairs[key], cold[key], tests, self.config.bounds)

        self.so_far = lambda: [change for key in keys if key in pairs for change in judged(key)]
        first = (
            self.take_cold_turns(a, b, keys, impls).items() if from_empty else self._turns(a, b, keys, impls)
        )
        for key, pair in first:
            cold[key], pairs[key] = [pair] * from_empty, [pair]
            tests += sum(bool(change.speedup) for change in judge([pair], 1))

        def unsure(*, in_cold: bool) -> list[Change]:
            """What needs more pairs from empty caches, or more of the usual ones."""
            due = {name for name in ([metric] if metric else NAMES) if needs_empty_caches(name) == in_cold}
            return [change for key in keys for change in judged(key) if due & change.unsure_metrics]

        moved = [c.key for c in unsure(in_cold=False) if c.seems_to_move or c.unsure_metrics - {TIME}]
        until = time.monotonic() + _MORE_PAIRS_WITHIN_S
        for index in range(max(reruns, MOST_PAIRS - 1) if reruns else 0):
            late, of_time = time.monotonic() > until, metric in (None, TIME)
            still_open = [c for c in unsure(in_cold=False) if of_time and _needs_a_pair(c, late=late)]
            if not (rows := list(dict.fromkeys(moved * (index < reruns) + [c.key for c in still_open]))):
                break
            kernels = ", ".join(dict.fromkeys(key[0] for key in rows))
            log.info("rerun %d: %s%s", index + 1, kernels, _describe_open(still_open))
            for key, pair in self._turns(a, b, rows, impls):
                pairs[key].append(pair)
        for _ in range(_COLD_PAIRS - from_empty if reruns else 0):
            if slow := unsure(in_cold=True):
                log.info("compiling from empty caches: %s", ", ".join(dict.fromkeys(c.kernel for c in slow)))
                rows = list(dict.fromkeys(change.key for change in slow))
                needed = {name for change in slow for name in (change.impl, change.checked_against) if name}
                for key, pair in self.take_cold_turns(a, b, rows, needed).items():
                    cold[key].append(pair)
        return self.so_far()

    def take_cold_turns(
        self, a: Side, b: Side, keys: Sequence[Key], impls: Collection[str] = ()
    ) -> dict[Key, Pair]:
        """As `take_turns`, with new and empty JIT caches on each side."""
        with contextlib.ExitStack() as stack:
            sides = []
            for side in (a, b):
                side.rest()
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home.folder("work"))))
                workspace = replace(side.workspace, empty_caches=folder)
                sides.append(stack.enter_context(Side(workspace, self._machine, self._stop)))
                sides[-1].kernels, sides[-1].problems = side.kernels, side.problems
            return self.take_turns(sides[0], sides[1], keys, impls)

    def take_turns(
        self, a: Side, b: Side, keys: Sequence[Key], impls: Collection[str] = (), *, fresh: bool = True
    ) -> dict[Key, Pair]:
        """Measure each kernel's rows in one pair of processes. `impls` leaves the others out."""
        return dict(self._turns(a, b, keys, impls, fresh=fresh))

    def _turns(
        self, a: Side, b: Side, keys: Sequence[Key], impls: Collection[str], *, fresh: bool = True
    ) -> Iterator[tuple[Key, Pair]]:
        kernels, steps = Counter(key[0] for key in keys), itertools.count(1)
        for index, name in enumerate(kernels):
            for side in (a, b):
                side.expect(len(kernels) - index)
            # Both have loaded before either is timed, so that neither's imports disturb the other.
            self._pairs_started[name] += 1
            order = (a, b) if self._pairs_started[name] % 2 else (b, a)  # A command runs as it is loaded.
            self.together(*(partial(side.start, name, fresh=fresh) for side in order))
            for key in (key for key in keys if key[0] == name):
                log.info("%s %s %s", *key, extra={"step": (next(steps), len(keys))})
                yield key, self._alternate(a, b, key, impls)

    def _alternate(self, a: Side, b: Side, key: Key, impls: Collection[str]) -> Pair:
        old, new = _blank(a, b, key, impls), _blank(b, a, key, impls)
        if not (old and new):
            # A row that B has lost needs no time, and one that it has gained needs only its check.
            return Pair([old] if old else [], [self._measure(b, new)] if new else [])
        pair = Pair([], [])
        turns = [(a, old, pair.a), (b, new, pair.b)]
        most = 1 if b.runs_a_command else _MOST_TURNS  # Each of its turns is a new process anyway.
        while not pair.a or (len(pair.a) < most and wants_more_turns(pair)):
            for side, blank, attempts in turns:
                attempts.append(self._measure(side, blank))
            turns.reverse()  # A B B A, so that drift falls on both alike
        return pair

    def _measure(self, side: Side, blank: Attempt) -> Attempt:
        if not any(line.status == Status.OK for line in blank.measurements):
            return blank
        attempt = side.measure(blank)
        self.sample = self.sample or (attempt if attempt.timer else None)
        return attempt

    def _side_at(self, pins: Pins) -> Side:
        key = frozenset(pins.items())
        side = self._pinned.pop(key, None) or self.side(self._trees(pins))
        self._pinned[key] = side
        if len(self._pinned) > _MOST_SIDES:
            self._pinned.pop(next(iter(self._pinned))).close()
        return side

    def _trees(self, pins: Pins) -> list[Tree]:
        try:
            if not self._stop.is_set():
                return trees_at(self.config, pins, self.deadline, self._devices.workspace.trees)
        except NightbenchError:
            if not self._stop.is_set():  # A build that was cut short is no fault of the commit's.
                raise
        raise Stopped("the run was stopped")


def _needs_a_pair(change: Change, *, late: bool) -> bool:
    if late:
        wanted = change.is_unproven_loss or (change.seems_to_move and change.runs < _MOST_LATE_PAIRS)
    else:
        wanted = change.role == Role.CANDIDATE or change.seems_to_move
    return wanted and change.reason == TOO_FEW_PAIRS


def _describe_open(still_open: Sequence[Change]) -> str:
    """For the line of progress: how many moves are unsettled, and the worst of them."""
    if not (c := min(still_open, key=lambda change: change.speedup or 1, default=None)):
        return ""
    interval = f"{c.speedup:.3f} ({c.speedup_low:.3f}-{c.speedup_high:.3f})"
    return f"; {len(still_open)} open, the lowest being {c.config} {c.mode} {c.impl} at {interval}"


def _blank(side: Side, other: Side, key: Key, impls: Collection[str]) -> Attempt | None:
    blank = side.blank(key)
    if key[0] not in side.kernels and side.problems and (blank := other.blank(key)):
        # It may be in the file that did not load, so it is neither new nor removed.
        blank.measurements = [
            Measurement(impl=line.impl, role=line.role, status=Status.ERROR, reason=side.problems[0])
            for line in blank.measurements
        ]
    for line in blank.measurements if blank and impls else ():
        if line.impl not in impls:
            line.status, line.reason = Status.SKIPPED, "not needed"
    return blank
