"""Runs a `triton.testing.perf_report` script unchanged, and takes over the reports that it asks for."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from ...errors import UsageError
from ...reported.figures import Figure
from ...reported.names import is_named, matches, names_memory, subject_of, words_of
from ...units import as_meant, unit_in, unit_name_in
from .self_timed import Entry, RowKey, SelfTimedDefinition

_OWN_OPTIONS = ("show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision")


class _Report:
    """One report that the script asked for, with the state that it was asked for in."""

    def __init__(
        self, function: Callable[..., Any], table: Any, options: dict[str, Any], script: ModuleType
    ) -> None:
        self.function, self.table, self._script = function, table, script
        passed_on = {key: value for key, value in options.items() if key not in _OWN_OPTIONS}
        self._globals, self._environment = dict(vars(script)), dict(os.environ)
        self._gradients = torch.is_grad_enabled()
        self._autocast = {
            d: torch.get_autocast_dtype(d) for d in ("cpu", "cuda") if torch.is_autocast_enabled(d)
        }
        self.name, self.unit = str(table.plot_name or ""), unit_name_in(table.ylabel)
        self.kind = getattr(unit_in(table.ylabel), "kind", None)
        self.lines = dict(zip(map(str, table.line_names), table.line_vals, strict=True))
        self.configs = {}
        for point in table.x_vals:
            values = point if isinstance(point, list | tuple) else [point] * len(table.x_names)
            sizes = dict(zip(table.x_names, values, strict=True))
            label = "_".join(f"{key}={value}" for key, value in sizes.items())
            self.configs[label] = sizes | table.args | passed_on

    def figure(self, label: str, line: str, unit: str | None) -> Figure | None:
        if label not in self.configs or line not in self.lines:
            return None
        with contextlib.ExitStack() as state:
            state.enter_context(mock.patch.dict(vars(self._script), self._globals))
            state.enter_context(mock.patch.dict(os.environ, self._environment, clear=True))
            state.enter_context(torch.set_grad_enabled(self._gradients))
            for device, dtype in self._autocast.items():
                state.enter_context(torch.autocast(device, dtype))
            returned = self.function(**self.configs[label], **{self.table.line_arg: self.lines[line]})
        return Figure(value=returned[0] if isinstance(returned, list | tuple) else returned, unit=unit)


def definitions_in(script: Path, entry: Entry) -> list[SelfTimedDefinition]:
    reports = _reports(script, entry.args)
    # A kernel's name must not change with the entry's other settings, or its history would restart.
    counted = [report for report in reports if report.kind != "memory"]
    for place, report in enumerate(counted, 1):
        report.name = report.name or str(place)
    if reports:
        entry.require_match("reports", [report.name for report in reports])
    chosen = [report for report in reports if matches(report.name, entry.reports)]
    memories = [report for report in chosen if _is_memory(report, entry)]
    speeds = [report for report in chosen if report not in memories]
    if not speeds:
        why = f": {memories[0].name!r} is memory; if it is not, set memory = []" if memories else ""
        raise UsageError(f"{script.name} runs no triton.testing.perf_report of speed{why}")
    entry.require_match("lines", [line for report in speeds for line in report.lines])
    definitions, unpaired = [], list(memories)
    for report in speeds:
        partners = [each for each in memories if _subject(each, entry) == _subject(report, entry)]
        partner = partners[0] if len(partners) == 1 else None
        unpaired = [each for each in unpaired if each is not partner]
        if any(matches(line, entry.lines) for line in report.lines):
            name = f"{entry.name}/{report.name}" if len(counted) > 1 else entry.name
            definitions.append(_definition(name, report, partner, entry))
    if unpaired:
        names = ", ".join(repr(report.name) for report in unpaired)
        left_out = (
            f"Left out, as memory with no report of speed of that name: {names}. "
            "The setting memory says which reports are memory."
        )
        definitions[0].note = " ".join(filter(None, (definitions[0].note, left_out)))
    return definitions


def _is_memory(report: _Report, entry: Entry) -> bool:
    if report.kind == "memory" or entry.memory is not None:
        return report.kind == "memory" or matches(report.name, entry.memory or ())
    # Many scripts give their reports of speed and of memory one ylabel.
    settings = [value for value in report.table.args.values() if isinstance(value, str)]
    named = names_memory(report.name) or names_memory(report.table.ylabel)
    return "memory" in settings or (named and report.kind != "rate")


def _subject(report: _Report, entry: Entry) -> list[str]:
    markers = {word for glob in entry.memory or () for word in words_of(glob)}
    return [word for word in subject_of(report.name) if word not in markers]


def _reports(script: Path, args: Sequence[str]) -> list[_Report]:
    import triton.testing

    found: list[_Report] = []

    def run(mark: Any, *_: object, **options: Any) -> None:
        several = not isinstance(mark.benchmarks, triton.testing.Benchmark)
        found.extend(
            _Report(mark.fn, table, options, module)
            for table in (mark.benchmarks if several else [mark.benchmarks])
        )

    sys.modules["__main__"] = module = ModuleType("__main__")
    module.__file__, sys.argv = str(script), [str(script), *args]
    with mock.patch.object(triton.testing.Mark, "run", run), _unless_it_exits_cleanly():
        exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(module))
    return found


@contextlib.contextmanager
def _unless_it_exits_cleanly() -> Iterator[None]:
    try:
        yield
    except SystemExit as ending:
        if ending.code:
            raise


def _definition(name: str, report: _Report, memory: _Report | None, entry: Entry) -> SelfTimedDefinition:
    if not (unit := entry.unit or report.unit):
        raise UsageError(
            f"the ylabel {report.table.ylabel!r} names no unit; set unit, such as 'ms' or 'GB/s'"
        )
    printed = as_meant(memory.unit) if memory and memory.unit and memory.kind == "memory" else None
    memory_unit = entry.memory_unit or printed
    rows: dict[RowKey, list[str]] = {}
    for line, mode in entry.modes_of(report.name, list(report.lines)).items():
        for label in report.configs if matches(line, entry.lines) else ():
            rows.setdefault((label, mode), []).append(line)
    definition = SelfTimedDefinition(
        name,
        report.configs,
        entry=entry,
        rows=rows,
        speed=lambda row, line: report.figure(row[0], line, unit),
        memory=lambda row, line: memory.figure(row[0], line, memory_unit) if memory and memory_unit else None,
    )
    by_value = [line for line, value in report.lines.items() if is_named(str(value), entry.candidate)]
    definition.assign_roles(by_value, report.function)
    if memory and memory_unit:
        definition.show_memory()
    elif memory:
        definition.note = (
            f"The memory in {memory.name!r} is left out, since its ylabel names no unit of memory; "
            "set memory_unit, such as 'MiB'."
        )
    return definition
