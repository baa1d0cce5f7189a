"""Benchmarks that time themselves. Their figures are recorded as given, and nothing is checked."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...definition import Definition, Implementation, checked_name
from ...errors import UsageError
from ...protocol import Measured, RowRequest
from ...records import SELF_TIMED, Measurement, Role, Status
from ...reported.figures import Figure
from ...reported.names import is_named, line_modes, matches, table_mode
from ...units import unit_named
from .. import failures

RowKey = tuple[str, str]  # a label and a mode
Take = Callable[[RowKey, str], Figure | None]  # one measurement, by row and implementation


@dataclass(kw_only=True)
class Entry:
    """A `self_timed` table of the config."""

    name: str
    script: str | None = None
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    candidate: Sequence[str] = ()
    reports: Sequence[str] = ("*",)
    lines: Sequence[str] = ("*",)
    modes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    memory: Sequence[str] | None = None
    unit: str | None = None
    memory_unit: str | None = None

    def require_match(self, key: str, names: Sequence[str]) -> None:
        if not any(matches(name, getattr(self, key)) for name in names):
            raise UsageError(f"{key} matches none of {', '.join(map(repr, dict.fromkeys(names)))}")

    def mode_set_for(self, name: str) -> str | None:
        """The longest glob decides, so that "*_fwdbwd" wins over "*bwd"."""
        found = [(len(g), mode) for mode, globs in self.modes.items() for g in globs if matches(name, [g])]
        return max(found)[1] if found else None

    def modes_of(self, report: str, lines: Sequence[str]) -> dict[str, str]:
        by_name, usual = line_modes(lines), self.mode_set_for(report) or table_mode(report, lines) or "fwd"
        return {line: self.mode_set_for(line) or by_name.get(line, usual) for line in lines}

    @property
    def inputs(self) -> str | None:
        """History restarts when this changes. It is a hash, since a variable may hold a secret."""
        digest = hashlib.sha256(repr((list(self.args), sorted(self.env.items()))).encode()).hexdigest()
        return f"args and env {digest[:8]}" if self.args or self.env else None


@dataclass(kw_only=True)
class SelfTimedDefinition(Definition):
    entry: Entry
    rows: dict[RowKey, list[str]]  # the implementations of each
    speed: Take
    memory: Take

    def assign_roles(self, also_ours: Sequence[str], code: Callable[..., Any]) -> None:
        """`code` is never called from here. Provenance is found from what it refers to."""
        names = list(dict.fromkeys(name for impls in self.rows.values() for name in impls))
        ours = [name for name in names if name in also_ours or is_named(name, self.entry.candidate)]
        if not self.entry.candidate and all(len(impls) == 1 for impls in self.rows.values()):
            ours = names
        if not ours or not (self.entry.candidate or all(set(i) & {*ours} for i in self.rows.values())):
            listed = ", ".join(map(repr, names))
            raise UsageError(f"set candidate to the implementation that is ours: {listed}")
        for text in (self.name, *self.configs, *names):
            checked_name(f"{self.name}: a name or a label", text)
        for name in names:
            role = Role.CANDIDATE if name in ours else Role.BASELINE
            self.implementations[name] = Implementation(name, role, code)
        self.rows = {row: impls for row, impls in self.rows.items() if set(impls) & set(ours)}
        self.modes = tuple(dict.fromkeys(mode for _, mode in self.rows))

    def show_memory(self) -> None:
        """A page shows memory in the sweep over a size."""
        configs = list(self.configs.values())
        sizes = [name for name in configs[0] if all(type(c.get(name)) in (int, float) for c in configs)]
        if sizes:
            self.views["sweep"] = max(sizes, key=lambda name: len({params[name] for params in configs}))

    def measure(self, request: RowRequest) -> list[Measured]:
        began = time.perf_counter()
        row, blanks = (request.config, request.mode), self.blank_results(request.ended)
        results = [blanks[name] for name in self.rows[row]]
        for result in (result for result in results if result.status == Status.OK):
            with failures.recorded_in(result):
                _record_speed(result, self.speed(row, result.impl))
        passing = [result for result in results if result.status == Status.OK]
        for result in passing:
            # The time stands, whatever becomes of the memory.
            trial = Measurement(impl=result.impl, role=result.role)
            with failures.recorded_in(trial):
                if figure := self.memory(row, result.impl):
                    result.peak_bytes = round(_amount(figure, "amount of memory"))
            if trial.reason:
                result.note = f"no memory figure: {trial.reason}"
        if len({result.unit for result in passing}) > 1:
            for result in passing:
                result.status = Status.ERROR
                result.reason = "the row's implementations report in different units"
                result.samples_us, result.value, result.unit = [], None, None
        spent_s = time.perf_counter() - began
        return [Measured(measurements=results, timer=SELF_TIMED, inputs=self.entry.inputs, timing_s=spent_s)]


def _record_speed(result: Measurement, figure: Figure | None) -> None:
    if figure is None:
        result.status = Status.ERROR if result.role == Role.CANDIDATE else Status.SKIPPED
        result.reason = "no line was printed for it"
    elif figure.status != Status.OK:
        result.status, result.reason = figure.status, figure.reason
    elif (unit := unit_named(figure.unit or "")) and unit.kind == "rate":
        result.value, result.unit = _amount(figure, "time or rate"), unit.stored_as
    else:
        result.samples_us = [_amount(figure, "time or rate")]


def _amount(figure: Figure, what: str) -> float:
    unit = unit_named(figure.unit or "")
    assert unit  # The adapters have checked it.
    amount = float(figure.value) * float(unit.factor)
    if isinstance(figure.value, bool) or not 0 < amount < math.inf:
        raise ValueError(f"it reported {figure.value!r}, which is no {what}")
    return amount
