"""One figure that another tool reports, and whose it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..records import Status
from ..units import unit_named
from .names import is_named, plain

ALONE = "ours"  # the implementation of a benchmark that is compared with nothing
IMPL_TITLE = re.compile(r"(.* )?(impl|implementation|provider)s?( name)?")


@dataclass(kw_only=True)
class Figure:
    line: int = 0  # of the file or the output
    kernel: str | None = None
    config: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # parameters that the label leaves out
    mode: str | None = None
    impl: str | None = None
    value: Any = None
    unit: str | None = None
    is_memory: bool = False
    status: Status = Status.OK
    reason: str | None = None
    speedup: Any = None
    device: str | None = None
    date: str | None = None

    @property
    def label(self) -> str:
        parts = [self.config, *(f"{name}={value}" for name, value in self.params.items())]
        return ",".join(part for part in parts if part is not None)

    @property
    def key(self) -> tuple[object, ...]:
        return self.device, self.kernel, self.label, self.mode, self.impl, self.is_memory


def with_impls(figures: Sequence[Figure], candidates: Sequence[str]) -> list[Figure]:
    """Name the implementations where the tool has no notion of them, and drop rates that repeat a time."""
    for kernel in {figure.kernel for figure in figures}:
        _from_parameter([f for f in figures if f.kernel == kernel and f.impl is None], candidates)
    _from_names([figure for figure in figures if figure.impl is None], candidates)
    timed = {figure.key for figure in figures if _kind(figure) == "time"}
    return [figure for figure in figures if _kind(figure) != "rate" or figure.key not in timed]


def _kind(figure: Figure) -> str | None:
    return getattr(unit_named(figure.unit or ""), "kind", None)


def _from_parameter(figures: Sequence[Figure], candidates: Sequence[str]) -> None:
    pairs = [pair for figure in figures for pair in figure.params.items()]
    found = [name for name, _ in pairs if IMPL_TITLE.fullmatch(plain(name))]
    found += [name for name, value in pairs if is_named(str(value), candidates)]
    for figure in figures:
        if found and found[0] in figure.params:
            figure.impl = str(figure.params.pop(found[0]))


def _from_names(figures: Sequence[Figure], candidates: Sequence[str]) -> None:
    """With the candidate "ours", BM_gemm_ours and BM_gemm_cublas are two implementations of BM_gemm."""
    frames = {
        (found[1], found[2])
        for name in {figure.kernel or "" for figure in figures}
        for candidate in candidates
        if (found := re.fullmatch(rf"(|.*[\W_]){re.escape(candidate)}(|[\W_].*)", name, re.IGNORECASE))
    }
    for before, after in sorted(frames, key=lambda frame: (-len("".join(frame)), frame)):
        for figure in (figure for figure in figures if figure.impl is None):
            if found := re.fullmatch(f"{re.escape(before)}(.+){re.escape(after)}", figure.kernel or ""):
                figure.impl, figure.kernel = found[1], (before[:-1] + after).strip("_- ") or None
