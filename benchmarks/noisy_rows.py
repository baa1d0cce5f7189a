"""What the nights make of rows whose times scatter far more than is assumed: a seeded simulation.

    python benchmarks/noisy_rows.py

Each world has 12 rows with a baseline, from their first night on. Every figure has noise of its own.
"""

import math
import random
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, islice

from verdicts import run_night

from nightbench.analysis.history import after_run
from nightbench.analysis.night import Night
from nightbench.records import SELF_TIMED, Attempt, Measurement, Role, Row, Run, Source
from nightbench.report.alerts import alerts
from nightbench.store.ledger import History

ROWS = [Row(kernel="k", config=str(index), mode="fwd") for index in range(12)]
WORLDS, NIGHTS = 40, 14
CASES = [("cupti", 0.005, 0.1), ("cupti", 0.03, 0.3), (SELF_TIMED, 0.03, 0.3), (SELF_TIMED, 0.3, 2)]


@dataclass
class World:
    chance: random.Random
    deviation: float
    loss: float = 0  # of the first row, from the second night on
    changing: str | None = "commit"  # on every night, or "driver" on the second, or nothing
    timer: str = SELF_TIMED
    day: int = 0

    def nights(self) -> Iterator[Night]:
        history = History(device="GPU")
        for day in count():
            self.day = day
            run = Run(
                device="GPU",
                run_id=f"{day:05d}",
                started_at=datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=day),
                version="",
                rerun_times=2,
                sources=[Source(name="mine", sha=str(day if self.changing == "commit" else 0))],
                catalog=ROWS,
            )
            night = run_night(run, history, self._attempt, self._time)
            history = after_run(history, night.run, night.results)
            yield night

    def _time(self, row: int, sha: str) -> float:
        has_lost = row == 0 and (sha != "0" if self.changing == "commit" else self.day > 0)
        return math.log(100 * (1 + self.loss * has_lost)) + self.chance.gauss(0, self.deviation)

    def _attempt(self, row: int, sha: str, round_index: int) -> Attempt:
        times = {
            Role.CANDIDATE: math.exp(self._time(row, sha)),
            Role.BASELINE: 150 * math.exp(self.chance.gauss(0, self.deviation)),
        }
        return Attempt(
            kernel="k",
            config=str(row),
            mode="fwd",
            device="GPU",
            timer=self.timer,
            driver=str(self.changing == "driver" and self.day > 0),
            round=round_index,
            measurements=[Measurement(impl=r.value, role=r, samples_us=[time]) for r, time in times.items()],
        )


def nights_until_told(world: World) -> float:
    for day, night in enumerate(islice(world.nights(), NIGHTS)):
        if alerts(night.run, [result for result in night.results if result.config == "0"]):
            return day
    return math.inf


def main() -> None:
    chance = random.Random(0)
    for timer, deviation, loss in CASES:
        world = partial(World, chance, deviation, timer=timer)
        quiet = [night for _ in range(WORLDS) for night in islice(world().nights(), NIGHTS)]
        regressions = sum(any(result.newly_regressed for result in night.results) for night in quiet)
        messages = sum(bool(alerts(night.run, night.results)) for night in quiet)
        print(f"{timer}, noise {deviation:.1%}:")
        print(f"  of {len(quiet)} nights, {regressions} fail and {messages} send a message")
        for cause in ("commit", "driver", None):
            days = [nights_until_told(world(loss, cause)) for _ in range(WORLDS)]
            print(
                f"  {loss:.0%} lost by a {cause or 'change out of sight'}: "
                f"{sum(map(math.isfinite, days))} of {WORLDS} told, "
                f"typically on its night {statistics.median_low(days)}"
            )
    for timer, deviation, _ in CASES:
        worlds = (World(chance, deviation, changing=None, timer=timer) for _ in range(WORLDS))
        quiet = [night for each in worlds for night in islice(each.nights(), NIGHTS)]
        messages = sum(bool(alerts(night.run, night.results)) for night in quiet)
        print(f"{timer}, noise {deviation:.1%}, at one commit: {messages} of {len(quiet)} send a message")


if __name__ == "__main__":
    main()
