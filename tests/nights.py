"""Attempts with chosen samples, put through the product's own judging and storing."""

import json
from datetime import UTC, datetime, timedelta

from nightbench.analysis import night
from nightbench.config import Schedule
from nightbench.records import Attempt, Measurement, Row, Run
from nightbench.store.store import new_run_id

ROLES = {"ours": "candidate", "copy": "yardstick"}


def attempt(config="n1", kernel="double", round=0, times=None, outcomes=None, **fields):
    """`times` gives each implementation a time in microseconds, a list of samples, or a status.

    `outcomes` gives some of them more fields. `params` and `views` may be dicts.
    """
    lines = []
    for impl, value in (times or {"theirs": 100, "ours": 100}).items():
        line = Measurement(impl=impl, role=ROLES.get(impl, "baseline"), checked_against="reference", tier=0)
        if isinstance(value, str):
            line.status, line.reason = value, f"cause of {value}"
        else:
            line.samples_us = value if isinstance(value, list) else [float(value)] * 8
        vars(line).update((outcomes or {}).get(impl, {}))
        lines.append(line)
    fields = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in fields.items()}
    settings = {"device": "NVIDIA H100", "device_uuid": "GPU-0", "timer": "cupti", "mode": "fwd"} | fields
    return Attempt(kernel=kernel, config=config, round=round, measurements=lines, **settings)


def thrice(**options):
    return [attempt(round=index, **options) for index in range(3)]


def new_run(attempts, day=0, **fields):
    started_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    rows = {a.key: Row(kernel=a.kernel, config=a.config, mode=a.mode) for a in attempts}
    settings = {
        "catalog": list(rows.values()),
        "rerun_below": 0.95,
        "rerun_times": 2,
        "version": "0",
    } | fields
    first = attempts[0]
    return Run(
        run_id=new_run_id(started_at),
        started_at=started_at,
        device=first.device,
        device_uuid=first.device_uuid,
        **settings,
    )


def store_night(store, attempts, day=None, **fields):
    """Store a run on the day after the last, and give it with its results by (config, impl)."""
    run = new_run(attempts, day or len(list(store.folder.glob("runs/*"))), **fields)
    for each in attempts:
        each.run_id = run.run_id
    store.add_attempts(run.run_id, attempts)
    night.finish(store, run, attempts, Schedule())
    return run, {(result.config, result.impl): result for result in store.results(run.run_id)}
