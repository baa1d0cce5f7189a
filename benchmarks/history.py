"""How long judging and rendering tonight's page take as history grows.

    python benchmarks/history.py

It stores nights of 200 rows through the product's own code, and then times one more in a fresh process.
"""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from nightbench.analysis.history import ledger_of
from nightbench.analysis.night import judge_stored
from nightbench.config.tables import Schedule
from nightbench.records import Attempt, Measurement, Row, Run
from nightbench.report.site import write_report
from nightbench.store.store import Store, new_run_id

JUDGED = 70  # More would fill a track no further, so older nights are copies of the first.
CATALOG = [Row(kernel=f"kernel{n // 20}", config=f"n{n}", mode="fwd") for n in range(200)]
IMPLS = {"ours": "candidate", "vendor": "baseline", "eager": "baseline"}


def measured(day: int) -> tuple[Run, list[Attempt]]:
    chance, started_at = random.Random(day), datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=day)
    machine = {"device": "GPU", "device_uuid": "GPU-0"}
    run = Run(**machine, run_id=new_run_id(started_at), started_at=started_at, version="", catalog=CATALOG)

    def line(impl: str, time_us: float) -> Measurement:
        samples = [time_us * chance.gauss(1, 0.002) for _ in range(100)]
        return Measurement(
            impl=impl, role=IMPLS[impl], samples_us=samples, tier=0, checked_against="reference"
        )

    def lines() -> list[Measurement]:
        return [line(impl, (100 + 10 * n) * chance.gauss(1, 0.002)) for n, impl in enumerate(IMPLS)]

    return run, [Attempt(**vars(row), **machine, run_id=run.run_id, measurements=lines()) for row in CATALOG]


def fill(store: Store, nights: int) -> None:
    for day in range(nights - JUDGED, nights):
        judge_stored(store, *measured(day)).finish(store, Schedule())
    first = store.runs()[0]
    ledger, copies = ledger_of(store), []
    for days in range(1, nights - JUDGED + 1):
        run_id = new_run_id(first.started_at - timedelta(days=days))
        copies.append(f"runs/{run_id}.parquet")
        for folder in ("runs", "rows"):
            (store.folder / folder / f"{run_id}.parquet").hardlink_to(
                store.folder / folder / f"{first.run_id}.parquet"
            )
    store.add_ledger(replace(ledger, covers=[*ledger.covers, *copies]))


def time_tonight(store: Store, day: int) -> None:
    run, attempts = measured(day)
    store.add_attempts(run.run_id, attempts)
    began = time.perf_counter()
    judge_stored(store, run, attempts).rerun_reasons()
    judge_stored(store, run, attempts).finish(store, Schedule())
    judged = time.perf_counter()
    write_report(store, None, with_dashboard=False)
    ended, peak_mb = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"{day} nights: choosing reruns, judging and storing {judged - began:.2f} s, the page "
        f"{ended - judged:.2f} s, together {ended - began:.2f} s; peak memory {peak_mb:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("nights", type=int, nargs="*", default=[365, 3650])
    parser.add_argument("--filled", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for nights in options.nights:
        if options.filled:
            return time_tonight(Store(options.filled), nights)
        with tempfile.TemporaryDirectory() as folder:
            fill(Store(folder), nights)
            subprocess.run([sys.executable, __file__, str(nights), "--filled", folder], check=True)
    return None


if __name__ == "__main__":
    main()
