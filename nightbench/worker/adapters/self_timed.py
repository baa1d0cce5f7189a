"""Benchmarks that time themselves. Their figures are recorded as given, and nothing is checked."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ...benchmark import Benchmark
from ...errors import UsageError
from ...records import Attempt, Measurement, Role, Status
from ...units import EXAMPLES, Unit, unit_named
from .. import failures
from ..check.answer import Wrong


class Figure(NamedTuple):
    number: Any
    unit: Unit
    correct: bool = True


class SelfTimed(Benchmark):
    """`figure(label, impl)` takes one measurement, or gives None where there is no such line."""

    def __init__(
        self,
        name: str,
        configs: Mapping[str, Mapping[str, Any]],
        figure: Callable[[str, str], Figure | None],
    ) -> None:
        labels = iter(configs)
        super().__init__(name, configs.values(), lambda: next(labels))
        self._figure = figure

    def add_all(self, impls: Iterable[str], candidates: Iterable[str], code: Callable[..., Any]) -> None:
        """`code` is never called from here. Provenance is found from what it refers to."""
        names, ours = list(impls), {name.casefold() for name in candidates}
        if not ours & {name.casefold() for name in names}:
            raise UsageError(
                f"set candidate to the implementation that is ours: {', '.join(map(repr, names))}"
            )
        for name in names:
            (self.candidate if name.casefold() in ours else self.baseline)(name)(code)

    def measure(self, blank: Attempt) -> list[Attempt]:
        for line in (line for line in blank.measurements if line.status == Status.OK):
            with failures.charged_to(line):
                _record(line, self._figure(blank.config, line.impl))
        if len({line.unit for line in blank.measurements if line.status == Status.OK}) > 1:
            for line in (line for line in blank.measurements if line.status == Status.OK):
                line.status, line.reason = Status.ERROR, "the row's implementations report in different units"
                line.samples_us, line.value, line.unit = [], None, None
        return [blank]


def speed_unit(name: str) -> Unit:
    unit = unit_named(name)
    if unit is None or unit.kind == "memory":
        raise UsageError(f"{name!r} is no unit of time or rate, such as {EXAMPLES.removesuffix(', MiB')}")
    return unit


def _record(line: Measurement, figure: Figure | None) -> None:
    if figure is None:
        line.status, line.reason = (
            Status.ERROR if line.role == Role.CANDIDATE else Status.SKIPPED,
            "no line was printed for it",
        )
        return
    if not figure.correct:
        raise Wrong("its own check failed")
    number = float(figure.number) * float(figure.unit.factor)
    if isinstance(figure.number, bool) or not 0 < number < math.inf:
        raise ValueError(f"it reported {figure.number!r}, which is no time or rate")
    if figure.unit.kind == "time":
        line.samples_us = [number]
    else:
        line.value, line.unit = number, figure.unit.stored_as
