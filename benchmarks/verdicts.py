"""How often verdicts raise a false alarm, and how soon they catch a real loss: a seeded simulation.

    python benchmarks/verdicts.py

Made-up times go through the product's own code for reruns, rematches and verdicts, night after night.

- Every third row has no baseline. On six nights in seven there is a new commit.
- Three rows in four vary by 0.22% between processes, and the fourth by 0.65%, as real rows on an H100 do.
  A quarter of that variance is shared by a night's processes. The whole machine varies by 0.15% a night.
- In 2% of attempts one side is 5 to 60% slow. One night in 20 is 15% slow, give or take 3% for each row.
- Every 120 nights the card is replaced by one that differs by 2%, give or take 1.5% for each implementation.
"""

import argparse
import copy
import math
import random
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from nightbench.analysis.history import after_run
from nightbench.analysis.moves import Move
from nightbench.analysis.night import Night
from nightbench.compare.rematch import outcome
from nightbench.records import Attempt, Ceiling, Measurement, Rematch, Result, Role, Row, Run, Source, Verdict
from nightbench.report.alerts import alerts
from nightbench.store.ledger import History

HISTORY = 30  # nights before any loss is planted
CARD_NIGHTS = 120
CREEP = 0.002

Losses = dict[int, float]  # the factor on each row's code, where it is not 1


def run_night(
    run: Run,
    history: History,
    attempt: Callable[[int, str, int], Attempt],
    log_time: Callable[[int, str], float],
) -> Night:
    """A night with its reruns and rematches. Both functions take a row's number and a commit."""
    sha = str(run.sources[0].sha)

    def rematch(move: Move) -> Rematch:
        row, old, slowdowns = int(move.track.config), str(move.track.pins[0].sha), list[float]()
        while True:
            slowdowns.append(log_time(row, sha) - log_time(row, old))
            if settled := outcome(move, slowdowns):
                return settled

    attempts = [attempt(int(row.config), sha, 0) for row in run.catalog]
    again = [int(config) for _, config, _ in Night(run, attempts, history).rerun_reasons()]
    attempts += [attempt(row, sha, round_index) for round_index in (1, 2) for row in again]
    return Night(run, attempts, history, list(map(rematch, Night(run, attempts, history).suspects)))


class World:
    def __init__(self, rows: int, seed: float) -> None:
        self.rows, self.chance = rows, random.Random(seed)
        self.history, self.nights = History(device="GPU"), 0
        self.commits: dict[str, Losses] = {"0": {}}
        self.messages = self.suspects = self.pairs = 0

    def branch(self) -> "World":
        """The same history, with a future of its own."""
        other = copy.copy(self)
        other.chance, other.commits = random.Random(self.chance.random()), dict(self.commits)
        return other

    def night(self, losses: Losses | None = None) -> list[Result]:
        """The candidates' results. On every other row with a baseline, the baseline shares the loss."""
        if losses or self.nights % 7:
            self.commits[str(self.nights)] = losses or {}
        if self.nights % CARD_NIGHTS == 0:
            self.card, speed = f"GPU-{self.nights}", self.chance.gauss(0, 0.02)
            self.speed = speed
            self.offsets = [[self.chance.gauss(speed, 0.015) for _ in range(2)] for _ in range(self.rows)]
        slow = self.chance.random() < 1 / 20
        machine = self.chance.gauss(0, 0.0015) + 0.15 * slow
        self.tonight = [
            machine + self.chance.gauss(0, 0.03) * slow + self.chance.gauss(0, _deviation(row) / 2)
            for row in range(self.rows)
        ]
        self.machine, sha = machine, next(reversed(self.commits))
        run = Run(
            device="GPU",
            run_id=f"{self.nights:05d}",
            started_at=datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=self.nights),
            version="",
            rerun_times=2,
            sources=[Source(name="mine", sha=sha)],
            catalog=[Row(kernel="k", config=str(row), mode="fwd") for row in range(self.rows)],
            ceilings=[
                Ceiling(name="memory", measured=math.exp(self.chance.gauss(-machine - self.speed, 0.005)))
            ],
        )
        night = run_night(run, self.history, self._attempt, self._time)
        self.history, self.nights = after_run(self.history, night.run, night.results), self.nights + 1
        self.messages += bool(alerts(night.run, night.results))
        self.usual = not slow and self.nights % CARD_NIGHTS != 1
        self.suspects, self.pairs = len(night.suspects), sum(each.pairs for each in night.rematches.values())
        return [result for result in night.results if result.role == Role.CANDIDATE]

    def _time(self, row: int, sha: str) -> float:
        """The logarithm of the candidate's time in a new process."""
        own = self.chance.gauss(0, _deviation(row) * math.sqrt(3 / 4))
        return math.log(100 * self.commits[sha].get(row, 1)) + self.offsets[row][0] + self.tonight[row] + own

    def _attempt(self, row: int, sha: str, round_index: int) -> Attempt:
        times = {Role.CANDIDATE: self._time(row, sha)}
        if row % 3:
            shared = self.commits[sha].get(row, 1) if row % 3 == 2 else 1
            common = self.tonight[row] if self.machine > 0.1 else self.machine
            times[Role.BASELINE] = (
                math.log(110 * shared) + self.offsets[row][1] + self.chance.gauss(common, 0.001)
            )
        if self.chance.random() < 0.02:
            times[self.chance.choice(list(times))] += math.log(self.chance.uniform(1.05, 1.6))
        lines = [
            Measurement(
                impl=role.value, role=role, samples_us=[math.exp(time)] * 2, checked_against="reference"
            )
            for role, time in times.items()
        ]
        row_of = {"kernel": "k", "config": str(row), "mode": "fwd"}
        return Attempt(**row_of, device="GPU", device_uuid=self.card, round=round_index, measurements=lines)


def _deviation(row: int) -> float:
    return 0.0065 if row % 4 == 3 else 0.0022


@dataclass
class Figures:
    nights: int
    messages: int = 0
    verdicts: Counter[Verdict | None] = field(default_factory=Counter)  # newly given, on unchanged code
    suspects: list[int] = field(default_factory=list)  # on each night with the usual card at its usual speed
    pairs: list[int] = field(default_factory=list)
    caught: dict[str, list[bool]] = field(default_factory=dict)
    creeps: list[float] = field(default_factory=list)  # how far each had come when it was caught

    def plant(self, name: str, world: World, planted: range, size: float) -> None:
        results = world.branch().night(dict.fromkeys(planted, 1 + size))
        for row in planted:
            kind = ("no baseline", "a steady baseline", "a baseline that shares it")[row % 3]
            self.caught.setdefault(f"{name}, with {kind}", []).append(results[row].newly_regressed)


def creep_when_caught(world: World, planted: range) -> list[float]:
    future, caught = world.branch(), {}
    while len(caught) < len(planted) and (crept := CREEP * (future.nights - world.nights + 1)) < 0.1:
        results = future.night(dict.fromkeys(planted, 1 + crept))
        caught = {row: crept for row in planted if results[row].newly_regressed} | caught
    return [caught.get(row, math.inf) for row in planted]


def simulate(seed: int, rows: int, nights: int) -> Figures:
    world, figures = World(rows, seed), Figures(nights)
    fifths = [range(first, rows, 5) for first in range(5)]
    while world.nights < nights:
        if world.nights == 1:
            for planted in fifths * 3:
                figures.plant("3% on a row's second night", world, planted, 0.03)
        if world.nights >= HISTORY and world.nights % 6 == 1:
            figures.plant("2% on its first night", world, fifths[world.nights // 6 % 5], 0.02)
        if world.nights and world.nights % CARD_NIGHTS == 0:
            figures.plant("4% with a new card", world, fifths[0], 0.04)
        if world.nights % CARD_NIGHTS == HISTORY:
            figures.creeps += creep_when_caught(world, fifths[0])
        figures.verdicts.update(result.verdict for result in world.night() if not result.standing)
        if world.usual:
            figures.suspects.append(world.suspects)
            figures.pairs.append(world.pairs)
    figures.messages = world.messages
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--nights", type=int, default=365)
    options = parser.parse_args()
    found = [simulate(seed, options.rows, options.nights) for seed in options.seeds]
    verdicts = sum((each.verdicts for each in found), Counter())
    print(f"{sum(each.nights for each in found)} nights of unchanged speed:")
    print(
        f"  {verdicts[Verdict.REGRESSED]} false regressions, {sum(each.messages for each in found)} messages"
    )
    print(f"  verdicts: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}")
    suspects, pairs = (
        statistics.fmean(n for each in found for n in getattr(each, what)) for what in ("suspects", "pairs")
    )
    print(f"  on a usual night, {suspects:.1f} suspects take {pairs:.1f} pairs of processes")
    for name in sorted(found[0].caught):
        caught = [hit for each in found for hit in each.caught[name]]
        print(f"{name}: {statistics.fmean(caught):.1%} of {len(caught)} caught")
    creeps = [crept for each in found for crept in each.creeps]
    print(f"a creep of {CREEP:.1%} a night: all {len(creeps)} caught by {max(creeps):.1%}")


if __name__ == "__main__":
    main()
