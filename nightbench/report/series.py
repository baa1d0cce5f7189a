"""One kernel's rows, and the series that they form over a size parameter."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..grouping import grouped
from ..records import Result
from .tables import MODES


@dataclass(frozen=True)
class Point:
    """One row."""

    config: str
    mode: str
    params: dict[str, Any]
    size: float
    results: dict[str, Result]  # by implementation


@dataclass(frozen=True)
class Series:
    name: str  # the parameters that set it apart; empty if it is the only one
    parameter: str
    points: list[Point]  # forward before backward, then by size

    def by_mode(self) -> dict[str, list[Point]]:
        return grouped(self.points, lambda point: point.mode)


def series_of(results: Iterable[Result], parameter: str) -> list[Series]:
    points = []
    for (_, config, mode), row in grouped(results, lambda result: result.key).items():
        params = json.loads(row[0].params)
        if _is_number(params.get(parameter)):  # A row from an earlier run may be older than the parameter.
            points.append(Point(config, mode, params, params[parameter], {r.impl: r for r in row}))
    keys = _distinguishing(points, parameter)
    return [
        Series(
            ", ".join(f"{key}={group[0].params[key]}" for key in keys if key in group[0].params),
            parameter,
            sorted(group, key=lambda point: (list(MODES).index(point.mode), point.size)),
        )
        for group in _grouped(points, keys)
    ]


def _distinguishing(points: Sequence[Point], size: str) -> list[str]:
    """The parameters that are neither constant nor follow the size."""
    others = dict.fromkeys(key for point in points for key in point.params if key != size)
    keys = [key for key in others if _distinct(points, key) > 1]
    # Most varied first: of `op` and an `m` that grows with the size, `op` is to name the series.
    for key in sorted(keys, key=lambda key: (_distinct(points, key), _numeric(points, key)), reverse=True):
        rest = [other for other in keys if other != key]
        if all(_follows(group, key, size) for group in _grouped(points, rest)):
            keys = rest
    return keys


def _follows(points: Sequence[Point], key: str, size: str) -> bool:
    decided_by_size = _distinct(points, size, key) == _distinct(points, size)
    # A number may follow in steps. A word that holds over several sizes names a series, such as an
    # operation that has sizes of its own.
    return decided_by_size and (_numeric(points, key) or _distinct(points, key) == _distinct(points, size))


def _grouped(points: Iterable[Point], keys: Collection[str]) -> list[list[Point]]:
    return list(grouped(points, lambda point: repr([point.params.get(key) for key in keys])).values())


def _distinct(points: Iterable[Point], *keys: str) -> int:
    return len(_grouped(points, keys))


def _numeric(points: Iterable[Point], key: str) -> bool:
    return all(_is_number(point.params.get(key)) for point in points)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
