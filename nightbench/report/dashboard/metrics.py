"""The metrics that the dashboard follows. Every table, chart and menu of metrics is made from this list."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

MICROSECONDS = "µs"
RATIO_DECIMALS = 3


class Metric(NamedTuple):
    name: str
    title: str
    column: str  # of `Result`
    unit: str
    decimals: int  # as on the baseline page
    scale: float = 1  # the column's units in one `unit`


# History lists them by position, with time first.
METRICS = (
    Metric("time", "Time", "time_us", MICROSECONDS, 2),
    Metric("host_time", "Host time", "host_us", MICROSECONDS, 2),
    Metric("memory", "Peak memory", "peak_bytes", "MiB", 1, 2**20),
    Metric("accuracy", "Error", "max_error", "", 2),
)


def measures(fields: Mapping[str, Any]) -> list[float | None]:
    """One for each metric. A rate that a script or a file reported takes the place of the time."""
    time, *others = (rounded(fields[m.column] and fields[m.column] / m.scale, m.decimals) for m in METRICS)
    return [time or rounded(fields["value"], 2), *others]


def unit_of(fields: Mapping[str, Any]) -> str:
    """Of the first measure."""
    return (fields["unit"] or "") if fields["value"] else MICROSECONDS


def rounded(value: float | None, decimals: int) -> float | None:
    """Rounded here, so that the dashboard and the page never disagree. Three digits always remain."""
    if value is None or not math.isfinite(value):
        return None
    return round(value, decimals) if value >= 10 ** (2 - decimals) else float(f"{value:.3g}")
