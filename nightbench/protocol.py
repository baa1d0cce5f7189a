"""What the host and a worker say to each other about rows. The host makes stored attempts of a reply."""

from dataclasses import dataclass, field
from typing import Any

from .records import Conditions, Measurement, Row, Status


@dataclass(frozen=True)
class Exploration:
    """Drawn configs take the place of the listed ones."""

    count: int
    seed: int
    kernels: list[str]  # empty for all


@dataclass(kw_only=True)
class RowRequest(Row):
    ended: dict[str, Status] = field(default_factory=dict)  # implementations not to be run again, and why


@dataclass(kw_only=True)
class Measured(Conditions):
    """The fields of an `Attempt` that only the worker knows."""

    measurements: list[Measurement]
    inputs: str | None = None
    inputs_hash: str | None = None
    flops: float | None = None
    bytes: float | None = None
    flops_dtype: str | None = None
    seed: int | None = None
    timer: str | None = None
    cache: str | None = None
    regime: str | None = None
    warmup: int | None = None
    repeat: int | None = None
    method_note: str | None = None
    replaced: bool = False
    check_s: float | None = None
    timing_s: float | None = None


@dataclass
class RowReply:
    attempts: list[Measured]  # the last one counts, and those before it were disturbed
    origins: dict[str, list[dict[str, Any]]]  # the files and packages behind each implementation
