"""Attempts with chosen samples, put through the product's own judging and storing."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nightbench.analysis.night import exit_code, judge_stored
from nightbench.compare.rematch import outcome
from nightbench.config.tables import Schedule
from nightbench.records import Attempt, Measurement, Rematch, Row, Run, Source
from nightbench.report.alerts import alerts
from nightbench.report.pages import latest_pages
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
    where = {"device": first.device, "device_uuid": first.device_uuid}
    return Run(**{"run_id": new_run_id(started_at), "started_at": started_at} | where | settings)


def store_night(store, attempts, day=None, rematch=None, **fields):
    """Store a run on the day after the last, and give it with its results by (config, impl).

    `rematch` takes each suspect's move, and gives what the workers would have found.
    """
    run = new_run(attempts, day or len(list(store.folder.glob("runs/*"))), **fields)
    for each in attempts:
        each.run_id = run.run_id
    store.add_attempts(run.run_id, attempts)
    for move in judge_stored(store, run, attempts).suspects if rematch else ():
        store.add_rematch(run.run_id, rematch(move))
    run = judge_stored(store, run, attempts).finish(store, Schedule())
    return run, {(result.config, result.impl): result for result in store.results(run.run_id)}


@dataclass
class Morning:
    run: Run
    results: dict
    code: int
    message: list

    @property
    def ours(self):
        return self.results["n1", "ours"]

    @property
    def outcome(self):
        return self.ours.verdict, self.code, bool(self.message)


class Nights:
    """Nights of the row n1 beside some steady ones. The rematch finds what each commit's code took."""

    def __init__(self, store, steady=6):
        self.store, self._steady, self._commits, self.rematched = store, steady, [], []

    def __call__(self, ours=100, theirs=120, *, commit=True, code=None, machine=1, obstacle=None, **fields):
        """`ours` and `theirs` are as measured. `code` is what the commit takes on a usual machine."""
        if commit:
            self._commits.append(code or (ours / machine if isinstance(ours, int | float) else None))
        run = {name: fields.pop(name) for name in ("trial", "day", "ceilings", "renamed") if name in fields}
        times = fields.pop("times", {} if theirs is None else {"theirs": theirs}) | {"ours": ours}
        attempts = [] if ours is None else thrice(times=times, **fields)
        shared = {name: fields[name] for name in fields.keys() & {"device_uuid", "driver", "kernel"}}
        for n in range(self._steady):
            attempts += thrice(
                config=f"steady{n}", times={"theirs": 120 * machine, "ours": 100 * machine}, **shared
            )

        def rematch(move):
            self.rematched.append(move.track.config)
            row = {
                name: getattr(move.track, name)
                for name in ("kernel", "config", "mode", "impl", "reference_run")
            }
            if obstacle:
                return Rematch(**row, obstacle=obstacle)
            change = (
                self._commits[-1] / self._commits[int(move.track.pins[0].sha)]
                if move.track.config == "n1"
                else 1
            )
            return next(filter(None, (outcome(move, [math.log(change)] * pairs) for pairs in range(1, 99))))

        sources = [Source(name="mine", sha=f"{len(self._commits) - 1:012d}")]
        run, results = store_night(self.store, attempts, rematch=rematch, sources=sources, **run)
        listed = list(results.values())
        return Morning(run, results, exit_code(run, listed), alerts(run, listed))

    def outcomes(self, *times, **fields):
        return [self(*each if isinstance(each, tuple) else [each], **fields).outcome for each in times]

    def page(self, section=None):
        page = latest_pages(self.store)["nvidia-h100.md"]
        return page.partition(f"## {section}")[2].partition("\n## ")[0] if section else page
