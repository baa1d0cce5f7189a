"""Units of time, rate and memory, each with its factor to the one that is stored."""

import re
from decimal import Decimal
from typing import Literal, NamedTuple


class Unit(NamedTuple):
    kind: Literal["time", "rate", "memory"]
    stored_as: str
    factor: Decimal


def _family(
    kind: Literal["time", "rate", "memory"], stored_as: str, spelt: dict[str, float]
) -> dict[str, Unit]:
    return {
        name: Unit(kind, stored_as, Decimal(str(factor)))
        for names, factor in spelt.items()
        for name in names.split()
    }


_UNITS = {
    **_family(
        "time", "us", {"ns nsec nanoseconds": 1e-3, "us \N{GREEK SMALL LETTER MU}s usec microseconds": 1}
    ),
    **_family("time", "us", {"ms msec milliseconds": 1e3, "s sec seconds": 1e6}),
    **_family("rate", "GB/s", {"mb/s": 1e-3, "gb/s gbps": 1, "gib/s": 2**30 / 1e9, "tb/s": 1e3}),
    **_family("rate", "TFLOP/s", {"gflop/s gflops gflops/s": 1e-3, "tflop/s tflops tflops/s": 1}),
    **_family("memory", "B", {"bytes": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9}),
    **_family("memory", "B", {"kib": 2**10, "mib": 2**20, "gib": 2**30}),
}
EXAMPLES = "ns, us, ms, s, GB/s, TFLOP/s, tokens/s, MiB"


def unit_named(name: str) -> Unit | None:
    folded = "".join(name.casefold().split())  # This also folds the micro sign to the Greek letter.
    if folded not in _UNITS and re.fullmatch(r"[a-z]+/s", folded):
        return Unit("rate", name, Decimal(1))
    return _UNITS.get(folded)


def as_meant(printed: str) -> str:
    """The unit that another tool prints. For memory, Liger-Kernel and torch's profiler mean 2**20 by MB."""
    return {"kb": "KiB", "mb": "MiB", "gb": "GiB"}.get(printed.strip().casefold(), printed)


def unit_name_in(label: str) -> str | None:
    """The one unit that an axis label names, as "Runtime (ms)" does."""
    words = re.findall(r"[\w/]+", re.sub(r"\s*(/|\bper\b)\s*", "/", label))
    found = {unit: word for word in words if (unit := unit_named(word))}
    return found.popitem()[1] if len(found) == 1 else None


def unit_in(label: str) -> Unit | None:
    return unit_named(unit_name_in(label) or "")
