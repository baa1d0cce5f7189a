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
from ...units import unit_in
from .self_timed import Reported, SelfTimedDefinition, speed_unit

_OWN_OPTIONS = ("show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision")


class _Report:
    """One report that the script asked for, with the state that it was asked for in."""

    def __init__(
        self, function: Callable[..., Any], table: Any, options: dict[str, Any], script: ModuleType
    ) -> None:
        self.function, self.table, self._script = function, table, script
        self.passed_on = {key: value for key, value in options.items() if key not in _OWN_OPTIONS}
        self._globals, self._environment = dict(vars(script)), dict(os.environ)
        self._gradients = torch.is_grad_enabled()
        self._autocast = {
            d: torch.get_autocast_dtype(d) for d in ("cpu", "cuda") if torch.is_autocast_enabled(d)
        }

    def __call__(self, **arguments: Any) -> Any:
        with contextlib.ExitStack() as state:
            state.enter_context(mock.patch.dict(vars(self._script), self._globals))
            state.enter_context(mock.patch.dict(os.environ, self._environment, clear=True))
            state.enter_context(torch.set_grad_enabled(self._gradients))
            for device, dtype in self._autocast.items():
                state.enter_context(torch.autocast(device, dtype))
            return self.function(**arguments)


def definitions_in(
    script: Path, name: str, candidates: Sequence[str], unit: str | None
) -> list[SelfTimedDefinition]:
    # A memory report has no speed in it.
    reports = [r for r in _reports(script) if getattr(unit_in(r.table.ylabel), "kind", None) != "memory"]
    if not reports:
        raise UsageError(f"{script.name} runs no triton.testing.perf_report of speed")
    titles = [f"{name}/{report.table.plot_name or place}" for place, report in enumerate(reports, 1)]
    return [
        _definition(title if len(reports) > 1 else name, report, candidates, unit)
        for title, report in zip(titles, reports, strict=True)
    ]


def _reports(script: Path) -> list[_Report]:
    import triton.testing

    found: list[_Report] = []

    def run(mark: Any, *_: object, **options: Any) -> None:
        several = not isinstance(mark.benchmarks, triton.testing.Benchmark)
        found.extend(
            _Report(mark.fn, table, options, module)
            for table in (mark.benchmarks if several else [mark.benchmarks])
        )

    sys.modules["__main__"] = module = ModuleType("__main__")
    module.__file__, sys.argv = str(script), [str(script)]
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


def _definition(
    name: str, report: _Report, candidates: Sequence[str], given_unit: str | None
) -> SelfTimedDefinition:
    table = report.table
    unit = speed_unit(given_unit) if given_unit else unit_in(table.ylabel)
    if unit is None:
        raise UsageError(f"the ylabel {table.ylabel!r} names no unit; set unit, such as 'ms' or 'GB/s'")
    configs = {}
    for point in table.x_vals:
        values = point if isinstance(point, list | tuple) else [point] * len(table.x_names)
        sizes = dict(zip(table.x_names, values, strict=True))
        label = "_".join(f"{key}={value}" for key, value in sizes.items())
        configs[label] = sizes | table.args | report.passed_on
    providers = dict(zip(map(str, table.line_names), table.line_vals, strict=True))

    def figure(label: str, impl: str) -> Reported:
        returned = report(**configs[label], **{table.line_arg: providers[impl]})
        return Reported(returned[0] if isinstance(returned, list | tuple) else returned, unit)

    wanted = {candidate.casefold() for candidate in candidates}
    by_value = [impl for impl, value in providers.items() if str(value).casefold() in wanted]
    definition = SelfTimedDefinition(name, configs, figure=figure)
    definition.add_all(providers, [*candidates, *by_value], report.function)
    return definition
