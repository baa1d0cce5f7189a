"""One row's launches: their details from a call's first trace, and their times from its first few."""

import contextlib
import statistics
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from ...records import Launch
from . import machine_code, triton_kernels

_TRACES_KEPT = 9
_MOST_LISTED = 64


class Span(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def start_us(self) -> float: ...
    @property
    def end_us(self) -> float: ...


class LaunchLog:
    def __init__(self) -> None:
        self._first: dict[str, list[Launch]] = {}
        self._times_us: dict[str, list[list[float]]] = defaultdict(list)
        self._compiled: triton_kernels.Seen = {}

    @contextlib.contextmanager
    def watching(self, impls: Sequence[str]) -> Iterator[None]:
        """Around a trace. It does nothing once these implementations have been seen."""
        if self._first.keys() >= set(impls):
            yield
        else:
            with triton_kernels.watching() as self._compiled:
                yield

    def add(
        self,
        impls: Sequence[str],
        traces: Sequence[Sequence[Span]],
        details: Callable[[], Mapping[Any, dict[str, Any]]],
    ) -> None:
        """`details` gives what else the profiler knows of each span, as fields of a `Launch`."""
        known: Mapping[Any, dict[str, Any]] = {}
        if not self._first.keys() >= set(impls):
            with _optional():
                known = details()
        for impl, trace in zip(impls, traces, strict=True):
            if impl not in self._first:
                self._first[impl] = [Launch(name=span.name, **known.get(span, {})) for span in trace]
                with _optional():
                    _add_compiled(self._first[impl], self._compiled.get(impl, []))
            kept, first = self._times_us[impl], self._first[impl]
            if len(kept) < _TRACES_KEPT and [span.name for span in trace] == [each.name for each in first]:
                kept.append([span.end_us - span.start_us for span in trace])

    def of(self, impl: str) -> list[Launch]:
        """In the order in which they first ran. Of very many, the longest."""
        merged: dict[str, Launch] = {}
        for launch, *times_us in zip(self._first.get(impl, ()), *self._times_us[impl], strict=True):
            total = merged.setdefault(repr(launch), replace(launch, count=0))
            total.count, total.time_us = total.count + 1, total.time_us + statistics.median(times_us)
        longest = sorted(merged, key=lambda key: -merged[key].time_us)[:_MOST_LISTED]
        return [launch for key, launch in merged.items() if key in longest]


def _add_compiled(launches: Sequence[Launch], compiled: Sequence[triton_kernels.Compiled]) -> None:
    """From the end, since a call's setup, which is not traced, may launch the same kernels before it."""
    left = list(compiled)
    for launch in reversed(launches):
        if places := [index for index, each in enumerate(left) if each.name == launch.name]:
            found = vars(left.pop(places[-1])).copy()
            vars(launch).update(machine_code.facts(found.pop("cubin")) | found)


@contextlib.contextmanager
def _optional() -> Iterator[None]:
    """The row goes on without these details, and its log says why."""
    try:
        yield
    except Exception as error:
        print("some details of the launches were not recorded:", *traceback.format_exception_only(error))
