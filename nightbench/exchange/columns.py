"""Which columns of a table name the row, which hold results, and whose results those are."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..records import FAILURES, Role, Status
from ..units import Unit, unit_in
from .numbers import is_nothing, is_number, unit_of
from .options import ImportOptions
from .parsed import TextTable

RATIO = re.compile(r"baseline ?/ ?(?P<ours>.+)|ours/baseline|ratio|speed[- ]?up", re.I)
_DERIVED = re.compile(r"(runs|marks|(.* )?path|95% interval|change|tflop/s|gb/s|of ceiling|host|diff)", re.I)
_LABEL = re.compile(r" ?(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\]|[_ ]([num]s))$")
_WHOLE = re.compile(r"-?\d+([.,]0*)?|\d{1,3}([., ]\d{3})+[.,]0+")
_YARDSTICK = " (yardstick)"
STATUSES = (*FAILURES, Status.SKIPPED)


@dataclass
class ResultColumn:
    index: int
    name: str
    unit: Unit | None  # as its title gives it
    role: Role = Role.BASELINE


@dataclass
class Columns:
    impls: list[ResultColumn]
    label: int | None = None  # Either one column holds the config's label, or several its parameters.
    params: list[int] = field(default_factory=list)
    ratio: int | None = None


def columns_of(table: TextTable, alike: Sequence[TextTable], options: ImportOptions) -> Columns:
    """`alike` are the tables that have the same titles, this one included."""
    titles = table.header.cells
    # An untitled first column beside others is a DataFrame's index.
    indexed = titles[0] in ("", "Unnamed: 0") and all(cell.isdigit() or not cell for cell in table.column(0))
    indices = [index for index in range(indexed, len(titles)) if titles[index] or any(table.column(index))]
    if len(indices) < 2:
        raise table.header.place.error("a table needs a column for the config, and one of results")
    if table.baselines is not None or titles[indices[0]].casefold() == "config":
        columns = _of_baseline_table(table, indices)
    else:
        columns = _of_perf_report(table, indices, alike, options)
    if not columns.impls or not all(impl.name for impl in columns.impls):
        raise table.header.place.error("each column of results needs a title, and there must be one")
    if len({impl.name.casefold() for impl in columns.impls}) < len(columns.impls):
        raise table.header.place.error("an implementation has two columns; keep one")
    _assign_roles(table, columns, options)
    return columns


def _of_baseline_table(table: TextTable, indices: Sequence[int]) -> Columns:
    titles = table.header.cells
    label = next((index for index in indices if titles[index].casefold() == "config"), indices[0])
    ratio = next((index for index in indices if RATIO.fullmatch(titles[index])), None)

    def holds_results(index: int) -> bool:
        if titles[index] in (table.candidate, *(table.baselines or ())):
            return True
        if index in (label, ratio) or _DERIVED.fullmatch(titles[index]):
            return False
        return (
            ratio is None or index < ratio or (not table.candidate and any(map(unit_of, table.column(index))))
        )

    return Columns(
        [_impl(index, titles[index]) for index in indices if holds_results(index)], label, [], ratio
    )


def _of_perf_report(
    table: TextTable, indices: Sequence[int], alike: Sequence[TextTable], options: ImportOptions
) -> Columns:
    titles = table.header.cells
    columns = [_impl(index, titles[index]) for index in indices if not RATIO.fullmatch(titles[index])]
    if titles[-1] == "Diff" and len(columns) == 3:  # from `diff_col`
        columns.pop()
    cells = {c.index: [cell for each in alike for cell in each.column(c.index)] for c in columns}
    params, ambiguous = _parameters(table, columns, cells, options.candidates)
    named = options.params_of(table, [titles[index] for index in indices], ambiguous)
    params = [index for index in indices if index in params or titles[index] in named]
    impls = []
    for column in (column for column in columns if column.index not in params):
        if _is_text(cells[column.index]):
            left_out = f"the column {column.name!r} is left out, since it holds no number"
            warnings.warn(f"{table.header.place}: {left_out}", stacklevel=1)
        else:
            impls.append(column)
    # A label that is no unit can be told from a part of the name only by being on every title.
    labels = [_LABEL.search(impl.name) for impl in impls]
    if len(impls) > 1 and len({label and label[0] for label in labels}) == 1 and labels[0]:
        for impl in impls:
            impl.name = impl.name.removesuffix(labels[0][0])
    return Columns(impls, None, params)


def _parameters(
    table: TextTable, columns: Sequence[ResultColumn], cells: dict[int, list[str]], candidates: Sequence[str]
) -> tuple[list[int], str | None]:
    """The columns that are parameters for certain, and one that may be. Triton puts them first."""
    first, *others = columns
    # Newer Tritons put the y axis's label in each result's title.
    labelled = [column.index for column in columns if column.name != table.header.cells[column.index]]
    whole = [column for column in columns if _is_whole(cells[column.index])]
    if first not in whole and not _is_text(cells[first.index]):  # The columns may have been moved.
        moved = [column for column in whole if column.index not in labelled]
        if moved:
            return ([c.index for c in moved], None) if first.index in labelled else ([], moved[0].name)
    params = [first.index]
    for column in others[:-1]:
        if column.index in labelled or column.name.casefold() in map(str.casefold, candidates):
            break
        precedes_results = column.index < max(labelled, default=0)
        if not (
            precedes_results or _is_text(cells[column.index]) or cells[column.index] == cells[first.index]
        ):
            return params, column.name if column in whole else None
        params.append(column.index)
    return params, None


def _is_text(cells: Sequence[str]) -> bool:
    has_figures = any(is_number(cell) or cell.casefold() in STATUSES for cell in cells)
    return not has_figures and not all(map(is_nothing, cells))


def _is_whole(cells: Sequence[str]) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def _impl(index: int, title: str) -> ResultColumn:
    if title.casefold().endswith(_YARDSTICK):
        return ResultColumn(index, title[: -len(_YARDSTICK)], None, Role.YARDSTICK)
    if label := _LABEL.search(title):
        text = "".join(filter(None, label.groups()))
        if (unit := unit_in(text)) or not text:
            return ResultColumn(index, title[: label.start()], unit)
    return ResultColumn(index, title, None)


def _assign_roles(table: TextTable, columns: Columns, options: ImportOptions) -> None:
    impls = {impl.name.casefold(): impl for impl in columns.impls if impl.role != Role.YARDSTICK}
    for name in table.baselines or ():
        if name.casefold() not in impls:
            raise table.header.place.error(f"the heading names the baseline {name}, which has no column")
        del impls[name.casefold()]
    if not impls:
        raise table.header.place.error("every column is a baseline, so none is the candidate")
    ratio = RATIO.fullmatch(table.header.cells[columns.ratio]) if columns.ratio is not None else None
    named = (table.candidate or (ratio and ratio["ours"]) or "").casefold()
    if named in impls or len(impls) == 1:
        candidates = [named] if named in impls else list(impls)
    else:
        candidates = options.candidates_of(table, [impl.name for impl in impls.values()])
    for name in candidates:
        impls[name.casefold()].role = Role.CANDIDATE
