"""How often verdicts cry wolf, and how soon they catch a real move: a seeded simulation.

    python benchmarks/verdicts.py

Made-up attempts go through the product's own rerun and verdict code, night after night. Each attempt's ratio
has normal noise of 0.3%, and a row's attempts of one night share a further 0.15%. In 2% of attempts one
side is 5 to 60% slow, and on one night in 20 both sides of every row are 15% slow.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from nightbench.analysis.night import Night
from nightbench.records import Attempt, Measurement, Result, Run
from nightbench.store.history import History

HISTORY = 30  # nights before anything is counted
CREEP = 0.002

Slowdown = Callable[[int, int], float]  # of a row's candidate on a night


@dataclass
class World:
    rows: int
    chance: random.Random
    past: History = field(default_factory=History)
    nights: int = 0
    reruns: int = 0

    def night(self, slowdown: Slowdown = lambda row, night: 1.0) -> list[Result]:
        started_at = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=self.nights)
        run = Run(
            device="GPU", run_id=f"{self.nights:05d}", started_at=started_at, version="", rerun_below=0.95
        )
        machine = 1.15 if self.chance.random() < 1 / 20 else 1.0
        shared = [self.chance.gauss(0, 0.0015) for _ in range(self.rows)]

        def attempt(row: int, round_index: int) -> Attempt:
            noise, side = shared[row] + self.chance.gauss(0, 0.003), self.chance.random()
            # The ratio's noise falls on the two sides in any proportion.
            times = [
                110 * math.exp(side * noise),
                100 * slowdown(row, self.nights) * math.exp((side - 1) * noise),
            ]
            if self.chance.random() < 0.02:
                times[self.chance.randrange(2)] *= self.chance.uniform(1.05, 1.6)
            lines = [
                Measurement(impl=role, role=role, samples_us=[machine * time] * 2, tier=0)
                for role, time in zip(("baseline", "candidate"), times, strict=True)
            ]
            return Attempt(
                kernel="k", config=str(row), mode="fwd", device="GPU", round=round_index, measurements=lines
            )

        attempts = [attempt(row, 0) for row in range(self.rows)]
        again = [int(config) for _, config, _ in Night(run, attempts, self.past).rerun_reasons()]
        attempts += [attempt(row, round_index) for round_index in (1, 2) for row in again]
        night = Night(run, attempts, self.past)
        self.past = History([self.past.after(run, night.results, [track for _, track in night.judged])])
        self.nights, self.reruns = self.nights + 1, self.reruns + len(again)
        return [result for result, _ in night.judged]

    def branch(self) -> "World":
        """The same history, with a future of its own."""
        return World(self.rows, random.Random(self.chance.random()), self.past, self.nights)


@dataclass
class Figures:
    nights: int = 0
    reruns: int = 0
    verdicts: Counter[str | None] = field(default_factory=Counter)  # newly given, on unchanged code
    steps: list[bool] = field(default_factory=list)  # caught on their first night
    first_steps: list[bool] = field(default_factory=list)  # those after just HISTORY nights
    creeps: list[float] = field(default_factory=list)  # how far each had come when it was caught


def step_caught(world: World, planted: range) -> list[bool]:
    results = world.branch().night(lambda row, _: 1.02 if row in planted else 1.0)
    return [results[row].newly_regressed for row in planted]


def creep_when_caught(world: World, planted: range) -> list[float]:
    future, caught = world.branch(), {}
    while len(caught) < len(planted) and future.nights < world.nights + 50:
        results = future.night(lambda row, night: 1 + CREEP * (night - world.nights + 1) * (row in planted))
        crept = CREEP * (future.nights - world.nights)
        caught = {row: crept for row in planted if results[row].newly_regressed} | caught
    return [caught.get(row, math.inf) for row in planted]


def simulate(seed: int, rows: int, nights: int) -> Figures:
    world, figures = World(rows, random.Random(seed)), Figures(nights=nights - HISTORY)
    tenths = [range(first, rows, 10) for first in range(10)]
    while world.nights < HISTORY:
        world.night()
    world.reruns = 0
    figures.first_steps = [caught for planted in tenths for caught in step_caught(world, planted)]
    while world.nights < nights:
        planted = tenths[world.nights // 5 % 10]
        if world.nights % 5 == 0:
            figures.steps += step_caught(world, planted)
        if world.nights % 60 == HISTORY:
            figures.creeps += creep_when_caught(world, planted)
        figures.verdicts.update(result.verdict for result in world.night() if not result.standing)
    figures.reruns = world.reruns
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--nights", type=int, default=365)
    options = parser.parse_args()
    for seed in range(options.seeds):
        found = simulate(seed, options.rows, options.nights)
        print(
            f"seed {seed}: {found.verdicts['regressed']} false alarms in {found.nights} nights; "
            f"2% steps caught at once: {sum(found.steps)} of {len(found.steps)}, "
            f"and after just {HISTORY} nights "
            f"{sum(found.first_steps)} of {len(found.first_steps)}; {len(found.creeps)} creeps caught by "
            f"{max(found.creeps):.1%}; {found.reruns / found.nights:.1f} rows rerun a night; "
            f"verdicts {dict(found.verdicts)}"
        )


if __name__ == "__main__":
    main()
