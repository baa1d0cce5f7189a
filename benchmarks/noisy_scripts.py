"""What the nights make of a self-timed script whose figures scatter: a seeded simulation.

    python benchmarks/noisy_scripts.py

Each world has 12 rows with a baseline, from their first night on. Every figure has noise of its own.
"""

import math
import random
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice

from nightbench.analysis.history import after_run
from nightbench.analysis.moves import Move
from nightbench.analysis.night import Night
from nightbench.compare.rematch import outcome
from nightbench.records import SELF_TIMED, Attempt, Measurement, Rematch, Role, Row, Run, Source
from nightbench.report.alerts import alerts
from nightbench.store.ledger import History

ROWS = [Row(kernel="k", config=str(index), mode="fwd") for index in range(12)]
WORLDS, NIGHTS = 40, 14


@dataclass
class World:
    chance: random.Random
    deviation: float
    loss: float = 0  # of the first row, from the second night on
    upgrade: bool = False  # The loss comes with a new driver. Otherwise each night has a new commit.
    timer: str = SELF_TIMED

    def nights(self) -> Iterator[Night]:
        history = History(device="GPU")
        for day in count():
            run = Run(
                device="GPU",
                run_id=f"{day:05d}",
                started_at=datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=day),
                version="",
                rerun_times=2,
                sources=[Source(name="mine", sha=str(0 if self.upgrade else day))],
                catalog=ROWS,
            )
            attempts = [self._attempt(row.config, day, 0) for row in ROWS]
            again = Night(run, attempts, history).rerun_reasons()
            attempts += [self._attempt(config, day, index) for index in (1, 2) for _, config, _ in again]
            rematches = [self._rematch(move, day) for move in Night(run, attempts, history).suspects]
            night = Night(run, attempts, history, rematches)
            history = after_run(history, night.run, night.results)
            yield night

    def _time(self, config: str, day: int) -> float:
        lost = self.loss * (day > 0 and config == "0")
        return 100 * (1 + lost) * math.exp(self.chance.gauss(0, self.deviation))

    def _attempt(self, config: str, day: int, round_index: int) -> Attempt:
        times = {Role.CANDIDATE: self._time(config, day), Role.BASELINE: 1.5 * self._time(config, 0)}
        return Attempt(
            kernel="k",
            config=config,
            mode="fwd",
            device="GPU",
            timer=self.timer,
            driver=str(self.upgrade and day > 0),
            round=round_index,
            measurements=[Measurement(impl=r.value, role=r, samples_us=[time]) for r, time in times.items()],
        )

    def _rematch(self, move: Move, day: int) -> Rematch:
        config, old, slowdowns = move.track.config, int(str(move.track.pins[0].sha)), list[float]()
        while True:
            slowdowns.append(math.log(self._time(config, day) / self._time(config, old)))
            if settled := outcome(move, slowdowns):
                return settled


def nights_until_told(world: World) -> float:
    for day, night in enumerate(islice(world.nights(), NIGHTS)):
        if alerts(night.run, [result for result in night.results if result.config == "0"]):
            return day
    return math.inf


def main() -> None:
    chance = random.Random(0)
    for deviation, loss in ((0.005, 0.1), (0.03, 0.3), (0.3, 2)):
        quiet = [night for _ in range(WORLDS) for night in islice(World(chance, deviation).nights(), NIGHTS)]
        regressions = sum(any(result.newly_regressed for result in night.results) for night in quiet)
        messages = sum(bool(alerts(night.run, night.results)) for night in quiet)
        print(
            f"noise {deviation:.1%}: of {len(quiet)} nights, {regressions} fail and {messages} send a message"
        )
        for upgrade, cause in ((False, "commit"), (True, "driver")):
            days = [nights_until_told(World(chance, deviation, loss, upgrade)) for _ in range(WORLDS)]
            print(
                f"  {loss:.0%} lost by a {cause}: {sum(map(math.isfinite, days))} of {WORLDS} told, "
                f"typically on its night {statistics.median_low(days)}"
            )


if __name__ == "__main__":
    main()
