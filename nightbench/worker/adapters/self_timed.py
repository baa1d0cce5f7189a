"""Benchmarks that time themselves. Their figures are recorded as given, and nothing is checked."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...definition import Definition, Implementation, checked_name
from ...errors import UsageError
from ...protocol import Measured, RowRequest
from ...records import SELF_TIMED, Measurement, Role, Status
from ...units import EXAMPLES, Unit, unit_named
from .. import failures
from ..check.answer import Wrong


class Reported(NamedTuple):
    number: Any
    unit: Unit
    correct: bool = True


@dataclass(kw_only=True)
class SelfTimedDefinition(Definition):
    figure: Callable[[str, str], Reported | None]  # takes one measurement, by label and implementation

    def add_all(self, impls: Iterable[str], candidates: Iterable[str], code: Callable[..., Any]) -> None:
        """`code` is never called from here. Provenance is found from what it refers to."""
        names, ours = list(impls), {name.casefold() for name in candidates}
        if not ours & {name.casefold() for name in names}:
            raise UsageError(
                f"set candidate to the implementation that is ours: {', '.join(map(repr, names))}"
            )
        for text in (self.name, *self.configs, *names):
            checked_name(f"{self.name}: a name or a label", text)
        for name in names:
            role = Role.CANDIDATE if name.casefold() in ours else Role.BASELINE
            self.implementations[name] = Implementation(name, role, code)

    def measure(self, request: RowRequest) -> list[Measured]:
        results = list(self.blank_results(request.ended).values())
        for result in (result for result in results if result.status == Status.OK):
            with failures.recorded_in(result):
                _record(result, self.figure(request.config, result.impl))
        passing = [result for result in results if result.status == Status.OK]
        if len({result.unit for result in passing}) > 1:
            for result in passing:
                result.status, result.reason = (
                    Status.ERROR,
                    "the row's implementations report in different units",
                )
                result.samples_us, result.value, result.unit = [], None, None
        return [Measured(measurements=results, timer=SELF_TIMED)]


def speed_unit(name: str) -> Unit:
    unit = unit_named(name)
    if unit is None or unit.kind == "memory":
        raise UsageError(f"{name!r} is no unit of time or rate, such as {EXAMPLES.removesuffix(', MiB')}")
    return unit


def _record(result: Measurement, figure: Reported | None) -> None:
    if figure is None:
        result.status = Status.ERROR if result.role == Role.CANDIDATE else Status.SKIPPED
        result.reason = "no line was printed for it"
        return
    if not figure.correct:
        raise Wrong("its own check failed")
    number = float(figure.number) * float(figure.unit.factor)
    if isinstance(figure.number, bool) or not 0 < number < math.inf:
        raise ValueError(f"it reported {figure.number!r}, which is no time or rate")
    if figure.unit.kind == "time":
        result.samples_us = [number]
    else:
        result.value, result.unit = number, figure.unit.stored_as
