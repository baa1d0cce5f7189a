"""The metrics as the dashboard shows them. Every table, chart and menu of metrics is made from this list."""

import math
from typing import NamedTuple

from ...metrics import METRICS, Metric
from ...records import TIME, Result

MICROSECONDS = "µs"
RATIO_DECIMALS = 3
TIME_DECIMALS = 2  # as on the baseline page


class ShownMetric(NamedTuple):
    name: str
    title: str
    unit: str
    decimals: int


def _shown(metric: Metric) -> ShownMetric:
    title, unit = metric.words.capitalize(), metric.form.rpartition("}")[2].strip()
    if unit == "us":
        return ShownMetric(metric.name, title, MICROSECONDS, TIME_DECIMALS)
    return ShownMetric(metric.name, title, unit, 1)


# The data files list their figures in this order.
SHOWN = (ShownMetric(TIME, "Time", MICROSECONDS, TIME_DECIMALS), *map(_shown, METRICS.values()))


def measures(result: Result) -> list[float | None]:
    others = (rounded(METRICS[shown.name].figure(result), shown.decimals) for shown in SHOWN[1:])
    return [time_of(result), *others]


def time_of(result: Result) -> float | None:
    """A rate that a script or a file reported takes the place of the time."""
    return rounded(result.time_us or result.value, TIME_DECIMALS)


def unit_of(result: Result) -> str:
    """Of `time_of`."""
    return (result.unit or "") if result.value and not result.time_us else MICROSECONDS


def rounded(value: float | None, decimals: int) -> float | None:
    """Rounded here, so that the dashboard and the page never disagree. Three digits always remain."""
    if value is None or not math.isfinite(value):
        return None
    return round(value, decimals) if value >= 10 ** (2 - decimals) else float(f"{value:.3g}")
