"""Stored results in other tools' formats. Each writer streams, since history may not fit in memory."""

import csv
import json
import math
from collections.abc import Iterable
from dataclasses import is_dataclass
from datetime import datetime
from typing import Any, TextIO

from ..records import REPORTED, Result, Status
from ..store.schema import schema_of
from ..words import joined

_SPEEDS = (
    *("time_us", "value", "ratio", "ratio_low", "ratio_high"),
    *("host_us", "tflops", "gbps", "ceiling_share"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_COLUMNS: list[str] = schema_of(Result).names


def write_json(results: Iterable[Result], output: TextIO) -> None:
    _write_list(map(_line, results), output)


def write_csv(results: Iterable[Result], output: TextIO) -> None:
    writer = csv.writer(output)
    writer.writerow(_COLUMNS)
    writer.writerows(map(_cell, _line(result).values()) for result in results)


def write_github_action_benchmark(results: Iterable[Result], output: TextIO) -> None:
    """For its tool `customSmallerIsBetter`."""
    _write_list((_entry(result) for result in results if result.status == Status.OK), output)


def _write_list(items: Iterable[dict[str, Any]], output: TextIO) -> None:
    output.write("[")
    for index, item in enumerate(items):
        output.write(f"{',' if index else ''}\n{json.dumps(item, allow_nan=False)}")
    output.write("\n]\n")


def _line(result: Result) -> dict[str, Any]:
    line = {name: _plain(getattr(result, name)) for name in _COLUMNS}
    return line if result.status == Status.OK else line | dict.fromkeys(_SPEEDS)


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, datetime) else value


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(_filled(value), ensure_ascii=False) if value else None
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _filled(value: object) -> object:
    """Records without their empty fields."""
    if isinstance(value, list):
        return list(map(_filled, value))
    return {name: item for name, item in value.items() if item} if isinstance(value, dict) else value


def _entry(result: Result) -> dict[str, Any]:
    # The action charts by name, and other people's times must not continue the line of ours.
    origin = f" ({result.timer})" if result.timer in REPORTED else ""
    value, unit = result.time_us, "us"
    if result.value:  # One file has one direction, so a rate is turned over.
        rate = result.unit or ""
        value, unit = (1e6, f"us/{rate[:-2]}") if rate.endswith("/s") else (1.0, f"1/({rate})")
        value /= result.value
    extra = [
        result.value and f"{result.value:g} {result.unit}",
        result.ratio and f"{result.ratio:.3f}x as fast as {result.baseline}",
        result.disturbed and f"disturbed: {result.disturbed}",
        result.past_limit,
        f"{result.role} on {result.device}, timer {result.timer}, run {result.run_id}",
    ]
    return {
        "name": f"{result.kernel}/{result.config}/{result.mode}/{result.impl}{origin}",
        "unit": unit,
        "value": value and float(f"{value:.6g}"),
        "extra": joined(extra, "\n"),
    }
