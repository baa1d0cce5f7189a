"""Stored runs, one at a time, so that memory never holds the whole history's tables."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ...records import Result, Role, Run
from ...store.store import Store

KEY = ("kernel", "config", "mode")
METHOD = ("timer", "cache", "regime", "method_version", "params", "inputs")
COLUMNS = (
    *("run_id", *KEY, "impl", "role", "status", "reason", "time_us", "value", "unit", *METHOD),
    *("checked_against", "disturbed", "past_limit", "views", "on_cpu", "warmup", "repeat", "runs"),
    *("baseline", "ratio", "ratio_low", "ratio_high", "change", "drift", "reference_ratio", "threshold"),
    *("verdict", "verdict_reason", "confirmed", "since_run", "changed"),
    *("first_bad", "first_bad_repo", "bisect_note"),
)
MICROSECONDS = "µs"


class RunTable:
    """A run's results. Records are slow to make, so what is read of every night is read by column."""

    def __init__(self, run: Run, table: pa.Table) -> None:
        self.run = run
        self._names = dict.fromkeys(name for name in table.schema.names if name in COLUMNS)
        self._table = table.select(list(self._names))

    def lines(self, *names: str) -> Iterator[tuple[Any, ...]]:
        return self._lines(self._table, names)

    def candidates(self, *names: str) -> Iterator[tuple[Any, ...]]:
        return self._lines(self._candidates, names)

    def results(self) -> list[Result]:
        return self._results(self._table)

    def candidate_results(self, places: Sequence[int]) -> list[Result]:
        """`places` count the candidates alone."""
        return self._results(self._candidates.take(places)) if places else []

    @functools.cached_property
    def _candidates(self) -> pa.Table:
        return self._table.filter(pa.array([role == Role.CANDIDATE for (role,) in self.lines("role")]))

    def _lines(self, table: pa.Table, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        columns = (table[name].to_pylist() if self._fills(name) else [None] * len(table) for name in names)
        return zip(*columns, strict=True)

    def _fills(self, name: str) -> bool:
        """A file lacks the columns that came after its release."""
        return name in self._names and self._table[name].null_count < len(self._table)

    def _results(self, table: pa.Table) -> list[Result]:
        names = list(filter(self._fills, COLUMNS))
        blank = functools.partial(Result, started_at=self.run.started_at, device=self.run.device)
        return [blank(**dict(zip(names, line, strict=True))) for line in self._lines(table, names)]


def nights(store: Store, runs: Sequence[Run]) -> Iterator[RunTable]:
    """Those of `runs` that have results, in any order."""
    by_id = {run.run_id: run for run in runs}
    for table in store.result_tables(COLUMNS):
        if len(table) and (run := by_id.get(table["run_id"][0].as_py())):
            yield RunTable(run, table)
