"""What a file does not say comes from a flag, or else from the person at the terminal. Nothing is guessed."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from ..errors import UsageError
from ..reported.names import is_named, names_memory
from ..units import EXAMPLES, Unit, as_meant, unit_named
from .dates import read_date
from .parsed import ParsedRun, TextTable

_Answer = TypeVar("_Answer")
Prompt = Callable[[str, str | None], str]  # given a question, and the answer to offer


@dataclass(kw_only=True)
class ImportOptions:
    """With no prompt, what is missing gets a placeholder, so that `require_all` can name every flag."""

    units: Sequence[str] = ()  # "UNIT" or "PART OF A TABLE'S NAME=UNIT"
    candidates: list[str] = field(default_factory=list)
    params: list[str] = field(default_factory=list)
    device: str | None = None
    date: str | None = None
    prompt: Prompt | None = None
    used: set[str] = field(default_factory=set, init=False)  # flags
    _missing: dict[str, str] = field(default_factory=dict, init=False)
    _typed: dict[str, str] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        try:
            self._units = [(flag.rpartition("=")[0], _unit(flag.rpartition("=")[2])) for flag in self.units]
            self._date = read_date(self.date) if self.date else None
        except ValueError as error:
            raise UsageError(str(error)) from None

    def lacks(self, flag: str) -> bool:
        return any(missing.startswith(flag) for missing in self._missing)

    def require_all(self) -> None:
        if self._missing:
            raise UsageError("\n".join(f"{gap}; give {flag}" for flag, gap in self._missing.items()))

    def device_of(self, parsed: ParsedRun) -> str:
        if parsed.device:
            return parsed.device
        self.used.add("--device")
        gap = f"{parsed.place.file} does not name its device"
        return (self.device or "").strip() or self._ask(gap, "--device MODEL", _name, "unknown")

    def date_of(self, parsed: ParsedRun) -> datetime:
        gap = f"{parsed.place.file} has no date"
        try:
            if parsed.date:
                return read_date(parsed.date)
        except ValueError as error:
            gap = f"{parsed.place}: {error}"
        self.used.add("--date")
        return self._date or self._ask(gap, "--date YYYY-MM-DD", read_date, datetime.now(UTC))

    def unit_of(self, table: TextTable) -> Unit:
        self.used.add("--unit")
        # One output often holds tables of times and of memory, and a plain `--unit ms` must not cover both.
        of_memory = table.is_memory if table.is_pivoted else names_memory(table.name)
        named = {
            u for part, u in self._units if part and fnmatchcase(table.name.lower(), f"*{part.lower()}*")
        }
        fitting = named or {u for part, u in self._units if not part and (u.kind == "memory") == of_memory}
        if len(fitting) > 1:
            raise table.header.place.error(f"more than one --unit fits {table.name}")
        if fitting:
            return fitting.pop()
        gap = f"{table.header.place}: {table.name} has no unit{' of memory' if of_memory else ''}"
        flag = "--unit mem=UNIT, such as MiB" if of_memory else "--unit UNIT, such as ms, us or GB/s"
        return self._ask(gap, flag, _unit, _unit("MiB" if of_memory else "us"))

    def meant_by(self, stated: Unit, file: Path) -> Unit:
        """A file's MB is 2**20 bytes, unless a flag gives MB too."""
        name = next((name for name in ("KB", "MB", "GB") if unit_named(name) == stated), None)
        if name is None:
            return stated
        meant, given = _unit(as_meant(name)), [unit for _, unit in self._units]
        if stated in given or meant in given:
            self.used.add("--unit")
        else:
            warnings.warn(
                f"{file}: {name} is read as {as_meant(name)}, as Liger-Kernel and torch's profiler mean it; "
                f"if it is {stated.factor:,.0f} bytes here, give --unit {name}",
                stacklevel=1,
            )
        return stated if stated in given else meant

    def candidates_of(self, table: TextTable, impls: Sequence[str]) -> list[str]:
        self.used.add("--candidate")
        if not any(is_named(impl, self.candidates) for impl in impls):
            gap = f"{table.header.place}: {table.name} does not say which of {', '.join(impls)} is yours"
            self.candidates += self._ask(gap, "--candidate NAME", lambda typed: _chosen(typed, impls), [])
        return [impl for impl in impls if is_named(impl, self.candidates)]

    def params_of(self, table: TextTable, titles: Sequence[str], ambiguous: str | None) -> list[str]:
        """`ambiguous` is a column that may be a size or a result."""
        self.used.add("--param")
        if ambiguous and not _among(self.params, titles):
            gap = f"{table.header.place}: {ambiguous} may be a parameter of {table.name} or a result"
            flag = "--param COLUMN for each parameter"
            self.params += self._ask(gap, flag, lambda typed: _chosen(typed, titles), [])
        return _among(self.params, titles)

    def _ask(self, gap: str, flag: str, read: Callable[[str], _Answer], placeholder: _Answer) -> _Answer:
        if not self.prompt:
            self._missing.setdefault(flag, gap)
            return placeholder
        while True:
            typed = self.prompt(f"{gap}\n  {flag}", self._typed.get(flag)).strip()
            try:
                answer = read(typed)
            except ValueError as error:
                gap = str(error)
            else:
                self._typed[flag] = typed
                return answer


def _among(names: Sequence[str], titles: Sequence[str]) -> list[str]:
    return [title for title in titles if title.casefold() in {name.casefold() for name in names}]


def _chosen(typed: str, titles: Sequence[str]) -> list[str]:
    names = [typed] if _among([typed], titles) else typed.replace(",", " ").split()
    if not names or not all(any(is_named(title, [name]) for title in titles) for name in names):
        raise ValueError(f"the choices are {', '.join(titles)}")
    return names


def _name(typed: str) -> str:
    if not typed:
        raise ValueError("the device needs a name")
    return typed


def _unit(name: str) -> Unit:
    if unit := unit_named(name):
        return unit
    raise ValueError(f"{name!r} is not a unit such as {EXAMPLES}")
