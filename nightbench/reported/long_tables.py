"""Tables with a line for each implementation. Each column gets a role from its title."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..records import Status
from ..units import unit_in, unit_name_in, unit_named
from .figures import IMPL_TITLE, Figure
from .names import QUANTITIES, mode_in, names_memory, plain, without_mode, words_of

Line = tuple[int, dict[str, Any]]  # its number, and its cells by title

# A column with none of these roles, and no value, is a parameter.
_ROLES = {
    "impl": IMPL_TITLE.pattern,
    "kernel": r"(kernel|op|operation|benchmark)( name)?",
    "config": r"config",
    "mode": r"(.* )?mode|pass|direction",
    "unit": r"(.* )?units?",
    "metric": r"metric( name)?",
    "x_name": r"x name",
    "x": r"x( values?)?",
    "device": r"(gpu|device)( name| model)?",
    "date": r"date|datetime|timestamp",
    "correct": r"correct",
}
SPEEDUP = re.compile(r"(.* )?speed ?ups?( .*)?")
_IGNORED = re.compile(
    r"|unnamed 0|x label|(.* )?(version|commit|sha)|iterations|iters|samples|rounds|runs|notes?|comments?"
    r"|remarks?|ratio|relative|status"
)
_DEVICE_KIND = re.compile(r"cpu|gpu|cuda(:\d+)?|\d+", re.IGNORECASE)
_VALUES = QUANTITIES | {"value", "values", "result", "duration", "elapsed", "throughput", "bandwidth"}
_CENTRES = {"median": 2, "p50": 2, "50": 2, "mean": 1, "avg": 1, "average": 1}
_CLOCKS = {"device": 1, "gpu": 1, "cuda": 1, "kernel": 1, "host": -1, "cpu": -1, "wall": -1}
_SPREAD = re.compile(r"min|max|std|stdev|stddev|iqr|noise|p?(?!50$)\d\d?")


@dataclass(frozen=True)
class ValueColumn:
    title: str
    unit: str | None
    mode: str | None
    is_memory: bool
    is_plain: bool  # Its title names a quantity, as "Device Time (ms)" does, and no implementation.
    is_centre: bool  # a median or a mean
    rank: tuple[int, ...]  # Of several, the highest is read.


def value_column(title: str) -> ValueColumn | None:
    is_memory, spaced = names_memory(title) or title == "peak_bytes", title.replace("_", " ")
    name = unit_name_in(spaced) if len(title) > 1 else None  # S is a size.
    unit = unit_named(name or "")
    if unit and unit.kind == "memory" and not is_memory:  # such as a buffer's size
        return None
    words = {*words_of(without_mode(spaced))} - {*words_of(name or ""), "y", "per"}
    spread = set(filter(_SPREAD.fullmatch, words)) - ({"max"} if is_memory else set())
    is_plain = words <= {*_VALUES, *_CENTRES, *_CLOCKS, *spread, "max"}
    if not unit and not (is_plain and any(word.isalpha() for word in words - {*_CLOCKS})):
        return None
    centre, clock = (sum(weights.get(word, 0) for word in words) for weights in (_CENTRES, _CLOCKS))
    is_rate = bool(unit and unit.kind == "rate") or bool(words & {"throughput", "bandwidth"})
    rank = (is_plain, not spread, not is_rate, clock, centre, bool(unit))
    return ValueColumn(title, name, mode_in(title), is_memory, is_plain, bool(centre), rank)


def figures_in(lines: Sequence[Line], named_params: Sequence[str] = ()) -> list[Figure]:
    """The lines have the same titles. A `ValueError` says what is unclear."""
    titles = [title for title in lines[0][1] if title.casefold() not in map(str.casefold, named_params)]
    roles = _roles(titles, lines)
    values = [column for title in titles if title not in roles.values() and (column := value_column(title))]
    speedups = [title for title in titles if SPEEDUP.fullmatch(plain(title))]
    values = [column for column in values if column.title not in speedups]
    ignored = [title for title in titles if _IGNORED.fullmatch(plain(title))]
    taken = {*roles.values(), *(column.title for column in values), *speedups, *ignored}
    params = [title for title in lines[0][1] if title not in taken]
    later = titles[min((titles.index(column.title) for column in values), default=len(titles)) :]
    likely = [title for title in params if title not in later or _is_setting(title, lines, roles.get("impl"))]
    whole = [t for t in params if t in likely or not any(_is_fraction(cells[t]) for _, cells in lines)]
    for tried in (likely, whole, params):  # The others count only where lines would repeat without them.
        figures = [
            _with_value(_row(number, cells, roles, tried), cells, roles, column, speedups)
            for number, cells in lines
            for column in _best(values)
        ]
        _label_settings_that_vary(figures)
        if len({(figure.key, figure.unit, figure.date) for figure in figures}) == len(figures):
            break
    return figures


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _is_setting(title: str, lines: Sequence[Line], impl: str | None) -> bool:
    """What follows the values may be another result or a remark, which implementations do not share."""
    users: dict[str, set[str]] = {}
    for _, cells in lines:
        users.setdefault(str(cells[title]), set()).add(str(cells[impl]) if impl else "")
    is_shared = not impl or all(len(names) > 1 for names in users.values())
    is_whole = not any(_is_fraction(cells[title]) for _, cells in lines)
    return bool(_unpacked(lines[0][1][title])) or (is_shared and is_whole)


def _roles(titles: Sequence[str], lines: Sequence[Line]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role, pattern in _ROLES.items():
        for title in (title for title in titles if re.fullmatch(pattern, plain(title))):
            cells = [str(cells[title]) for _, cells in lines if cells[title]]
            if (
                (role == "mode" and not any(map(_mode_named, cells)))
                or (role == "device" and any(map(_DEVICE_KIND.fullmatch, cells)))
                or (role == "x" and "x_name" not in roles)
            ):
                continue
            roles.setdefault(role, title)
    return roles


def _mode_named(cell: str) -> str | None:
    return "fwd_bwd" if cell.casefold() in ("full", "both") else mode_in(cell)


def _best(values: Sequence[ValueColumn]) -> list[ValueColumn]:
    """For each mode, one column of speed and one of memory."""
    best: dict[tuple[str | None, bool], ValueColumn] = {}
    for column in sorted(values, key=lambda column: column.rank, reverse=True):
        first = best.setdefault((column.mode, column.is_memory), column)
        if first is not column and first.rank == column.rank and first.unit == column.unit:
            raise ValueError(f"either {first.title!r} or {column.title!r} may be the result; keep one")
    return [column for column in values if column in best.values()]


def _unpacked(cell: Any) -> dict[str, Any]:
    """The parameters in a cell that holds a JSON object."""
    with contextlib.suppress(ValueError):
        cell = json.loads(cell) if isinstance(cell, str) and cell.startswith("{") else cell
    return cell if isinstance(cell, dict) else {}


def _row(number: int, cells: dict[str, Any], roles: dict[str, str], params: Sequence[str]) -> Figure:
    said = {role: str(cells[title]) for role, title in roles.items() if cells[title] not in (None, "")}
    fields = {role: said.get(role) for role in ("kernel", "config", "impl", "unit", "device", "date")}
    figure = Figure(line=number, **fields)  # type: ignore[arg-type]
    if "x" in said:
        figure.params[said.get("x_name", "x")] = cells[roles["x"]]
    for title in (title for title in params if cells[title] not in (None, "", "{}", "null", {})):
        if settings := _unpacked(cells[title]):
            figure.settings |= settings
        else:
            figure.params[title] = cells[title]
    if mode := said.get("mode"):
        figure.mode = _mode_named(mode)
        if not figure.mode or (mode_in(mode) and without_mode(mode)):  # such as "no-grad-forward"
            figure.params[roles["mode"]] = mode
    correct = cells[roles["correct"]] if "correct" in roles else True
    if (said_correct := str(correct).casefold()) in ("false", "0", "0.0", "no"):
        figure.status, figure.reason = Status.WRONG, "its own check failed"
    elif said_correct not in ("true", "1", "1.0", "yes", ""):
        raise ValueError(f"correct is true or false, or 1 or 0, and not {correct!r}")
    return figure


def _with_value(
    row: Figure, cells: dict[str, Any], roles: dict[str, str], column: ValueColumn, speedups: Sequence[str]
) -> Figure:
    metric = str(cells[roles["metric"]]) if "metric" in roles else ""
    name = column.unit or row.unit or unit_name_in(metric.replace("_", " "))
    kind = getattr(unit_in(name or ""), "kind", None)
    is_memory = kind == "memory" or (kind != "rate" and (column.is_memory or names_memory(metric)))
    # A speed-up belongs to this column unless its title names another mode, clock or quantity.
    own = {*words_of(column.title), *words_of(metric)}
    speedup = [
        cells[title]
        for title in speedups
        if mode_in(title) == column.mode and {*words_of(title)} & {*_CLOCKS, "memory", "mem"} <= own
    ]
    return replace(
        row,
        mode=column.mode or row.mode,
        value=cells[column.title],
        unit=None if is_memory and kind == "time" else name,
        is_memory=is_memory,
        speedup=speedup[0] if speedup and not is_memory else None,
    )


def _label_settings_that_vary(figures: Sequence[Figure]) -> None:
    """Only those that tell two lines apart, since a label must be short."""
    first: dict[object, Figure] = {}
    varying = set()
    for figure in figures:
        figure.settings = {name: v for name, v in figure.settings.items() if name not in figure.params}
        other = first.setdefault(figure.key, figure).settings
        differing = (name for name in other | figure.settings if other.get(name) != figure.settings.get(name))
        varying |= {(figure.device, figure.kernel, name) for name in differing}
    for figure in figures:
        needed = (name for name in figure.settings if (figure.device, figure.kernel, name) in varying)
        figure.params |= {name: figure.settings[name] for name in needed}
