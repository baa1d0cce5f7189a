"""Which columns of a table name the row, which hold results, and whose results those are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..records import FAILURES, Role, Status
from ..reported.long_tables import SPEEDUP
from ..reported.names import QUANTITIES, is_named, line_modes, plain, words_of
from ..units import Unit, unit_in
from .numbers import Numbers, is_nothing, is_number, unit_of
from .options import ImportOptions
from .parsed import TextTable

_RATIO = re.compile(r"(baseline|ref) ?/ ?(?P<ours>.+)|ours/baseline|ratio", re.I)
_DERIVED = re.compile(r"(runs|marks|(.* )?path|95% interval|change|tflop/s|gb/s|of ceiling|host|diff)", re.I)
_LABEL = re.compile(r" ?(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\]|[_ ]([num]s))$")
_WHOLE = re.compile(r"-?\d+([.,]0*)?|\d{1,3}([., ]\d{3})+[.,]0+")
_SPREAD = re.compile(r"(?<![^\W_])(std|sd|std?dev|stderr|iqr|cv|noise|err|error|r?mse)(?![^\W_]|::)")
_EXTREME = re.compile(r"min|max|diff|p(?!50)\d\d?")
_QUALIFIERS = {"abs", "rel", "mean", "median", "avg", "p50", *QUANTITIES}
_YARDSTICK = " (yardstick)"
STATUSES = (*FAILURES, Status.SKIPPED)


@dataclass
class ResultColumn:
    index: int
    name: str
    unit: Unit | None  # as its title gives it
    role: Role = Role.BASELINE
    mode: str | None = None  # where the table mixes them


@dataclass
class Columns:
    impls: list[ResultColumn]
    label: int | None = None  # Either one column holds the config's label, or several its parameters.
    params: list[int] = field(default_factory=list)
    ratios: list[int] = field(default_factory=list)


def is_ratio(title: str, titles: Sequence[str]) -> bool:
    """As "Speedup over torch" is, or "torch/ours" beside those two."""
    sides = {plain(side) for side in title.split("/")}
    names = {plain(result_column(0, other).name) for other in titles} if "/" in title else set()
    return bool(
        _RATIO.fullmatch(title) or SPEEDUP.fullmatch(plain(title)) or (len(sides) == 2 and sides <= names)
    )


def columns_of(table: TextTable, alike: Sequence[TextTable], options: ImportOptions) -> Columns:
    """`alike` are the tables that have the same titles, this one included."""
    titles = table.header.cells
    # An untitled first column beside others is a DataFrame's index.
    indexed = titles[0] in ("", "Unnamed: 0") and all(cell.isdigit() or not cell for cell in table.column(0))
    indices = [index for index in range(indexed, len(titles)) if titles[index] or any(table.column(index))]
    ratios = [index for index in indices if is_ratio(titles[index], titles)]
    if table.is_pivoted:
        columns = Columns(
            [ResultColumn(index, title, None) for index, title in enumerate(titles) if index], 0
        )
    elif len(indices) - len(ratios) < 2:
        raise table.header.place.error("a table needs a column for the config, and one of results")
    elif table.baselines is not None or titles[indices[0]].casefold() == "config":
        columns = _of_baseline_table(table, indices, ratios, options)
    else:
        columns = _of_perf_report(table, [index for index in indices if index not in ratios], alike, options)
        columns.ratios = ratios
    if not columns.impls or not all(impl.name for impl in columns.impls):
        raise table.header.place.error("each column of results needs a title, and there must be one")
    if len({impl.name.casefold() for impl in columns.impls}) < len(columns.impls):
        raise table.header.place.error("an implementation has two columns; keep one")
    modes = {} if table.mode or table.baselines else line_modes(impl.name for impl in columns.impls)
    for impl in columns.impls:
        impl.mode = modes.get(impl.name)
    _assign_roles(table, columns, options)
    return columns


def _of_baseline_table(
    table: TextTable, indices: Sequence[int], ratios: list[int], options: ImportOptions
) -> Columns:
    titles = table.header.cells
    label = next((index for index in indices if titles[index].casefold() == "config"), indices[0])
    certain = (*table.candidates, *(table.baselines or ()))

    def holds_results(index: int) -> bool:
        if titles[index] in certain:
            return True
        if index in (label, *ratios) or _DERIVED.fullmatch(titles[index]):
            return False
        return not ratios or index < ratios[0] or (not table.candidates and _has_unit(table, index))

    impls = [result_column(index, titles[index]) for index in indices if holds_results(index)]
    if table.candidates:  # on our own page
        return Columns(impls, label, [], ratios)
    # Further parameters stand before the results, of which a ratio or a baseline takes two.
    params, ambiguous = {label}, None
    for place, column in enumerate(impls[:-1]):
        cells, spare = table.column(column.index), len(impls) - place > 1 + bool(ratios or certain)
        if is_named(column.name, [*certain, *options.candidates]) or _has_unit(table, column.index):
            break
        if not (is_text(cells) or (spare and any(_has_unit(table, later.index) for later in impls[place:]))):
            ambiguous = column.name if spare and _may_be_sizes(cells) else None
            break
        params.add(column.index)
    named = options.params_of(table, [titles[index] for index in indices], ambiguous)
    params |= {index for index in indices if titles[index] in named}
    impls = _numeric(table, [impl for impl in impls if impl.index not in params], [table])
    return (
        Columns(impls, label, [], ratios)
        if len(params) == 1
        else Columns(impls, None, sorted(params), ratios)
    )


def _of_perf_report(
    table: TextTable, indices: Sequence[int], alike: Sequence[TextTable], options: ImportOptions
) -> Columns:
    titles = table.header.cells
    columns = [result_column(index, titles[index]) for index in indices]
    if titles[-1] == "Diff" and len(columns) == 3:  # from `diff_col`
        columns.pop()
    cells = {c.index: [cell for each in alike for cell in each.column(c.index)] for c in columns}
    params, ambiguous = _parameters(table, columns, cells, options.candidates)
    named = options.params_of(table, [titles[index] for index in indices], ambiguous)
    params = [index for index in indices if index in params or titles[index] in named]
    configs = list(zip(*map(table.column, params), strict=True))
    if len(set(configs)) < len(configs):  # Then text after the results is no remark.
        params += [index for index in cells if index not in params and is_text(cells[index])]
    impls = _numeric(table, [column for column in columns if column.index not in params], alike)
    # A label that is no unit can be told from a part of the name only by being on every title.
    labels = [_LABEL.search(impl.name) for impl in impls]
    if len(impls) > 1 and len({label and label[0] for label in labels}) == 1 and labels[0]:
        for impl in impls:
            impl.name = impl.name.removesuffix(labels[0][0])
    return Columns(impls, None, params)


def _numeric(
    table: TextTable, columns: Sequence[ResultColumn], alike: Sequence[TextTable]
) -> list[ResultColumn]:
    texts = [c for c in columns if is_text([cell for each in alike for cell in each.column(c.index)])]
    for column in texts:
        table.header.place.warn(f"the column {column.name!r} is left out, since it holds no number")
    numeric = [column for column in columns if column not in texts]
    spreads = [column for column in numeric if _is_spread(column.name, [other.name for other in numeric])]
    spreads = [c for c in spreads if not any(_is_a_false_maximum(table, c, other) for other in numeric)]
    for column in spreads:
        table.header.place.warn(
            f"the column {column.name!r} is left out as a spread or an error; if it is neither, rename it"
        )
    return [column for column in numeric if column not in spreads]


def _is_a_false_maximum(table: TextTable, column: ResultColumn, other: ResultColumn) -> bool:
    """A "compile_max" that is ever below "compile" is an implementation."""
    if words_of(column.name) != [*words_of(other.name), "max"]:
        return False
    numbers, place = Numbers(cell for line in table.lines for cell in line.cells), table.header.place
    pairs = zip(table.column(column.index), table.column(other.index), strict=True)
    return any(
        numbers.read(a, place) < numbers.read(b, place) for a, b in pairs if is_number(a) and is_number(b)
    )


def _is_spread(name: str, names: Sequence[str]) -> bool:
    """As "ours_std" is, or "ours_max" beside "ours". By itself "torch_max" may be an implementation."""

    def subject(title: str) -> list[str]:
        words = (word for word in words_of(title) if word not in _QUALIFIERS and not unit_in(word))
        return [word for word in words if not _EXTREME.fullmatch(word)]

    def is_extreme(title: str) -> bool:
        return any(map(_EXTREME.fullmatch, words_of(title)))

    # A word that all columns have names the operation.
    if any(not all(word in words_of(other) for other in names) for word in _SPREAD.findall(name.casefold())):
        return True
    if not subject(name):
        return "diff" in words_of(name)
    return is_extreme(name) and subject(name) in (subject(other) for other in names if not is_extreme(other))


def _parameters(
    table: TextTable, columns: Sequence[ResultColumn], cells: dict[int, list[str]], candidates: Sequence[str]
) -> tuple[list[int], str | None]:
    """The columns that are parameters for certain, and one that may be. Triton puts them first."""
    first, *others = columns
    # Newer Tritons put the y axis's label in each result's title.
    labelled = [column.index for column in columns if column.name != table.header.cells[column.index]]
    whole = [column for column in columns if _is_whole(cells[column.index])]
    leads_results = labelled and first.index not in labelled
    moved = [column for column in whole if column.index not in labelled]  # by a spreadsheet, say
    if moved and not (first in whole or is_text(cells[first.index]) or leads_results):
        return ([c.index for c in moved], None) if labelled else ([], moved[0].name)
    params = [first.index]
    for column in others[:-1]:
        if column.index in labelled or is_named(column.name, candidates):
            break
        later = [other.index for other in others if other.index > column.index]
        precedes_results = column.index < max(labelled, default=0) or (
            column in whole
            and any(
                _has_unit(table, index) or (index != later[-1] and is_text(cells[index])) for index in later
            )
        )
        if not (
            precedes_results or is_text(cells[column.index]) or cells[column.index] == cells[first.index]
        ):
            return params, column.name if _may_be_sizes(cells[column.index]) else None
        params.append(column.index)
    return params, None


def is_text(cells: Sequence[str]) -> bool:
    has_figures = any(is_number(cell) or cell.casefold() in STATUSES for cell in cells)
    return not has_figures and not all(map(is_nothing, cells))


def _has_unit(table: TextTable, index: int) -> bool:
    return bool(
        result_column(index, table.header.cells[index]).unit or any(map(unit_of, table.column(index)))
    )


def _may_be_sizes(cells: Sequence[str]) -> bool:
    """Whole numbers, perhaps among names."""
    return all(_WHOLE.fullmatch(cell) or is_text([cell]) for cell in cells)


def _is_whole(cells: Sequence[str]) -> bool:
    return all(map(_WHOLE.fullmatch, cells))


def result_column(index: int, title: str) -> ResultColumn:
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
    ratios = filter(None, (_RATIO.fullmatch(table.header.cells[index]) for index in columns.ratios))
    said = [*table.candidates, *(ratio["ours"] for ratio in ratios if ratio["ours"] and not table.candidates)]
    candidates = [name for name in said if name.casefold() in impls]
    if not candidates and len(impls) == len({impl.mode for impl in impls.values()}):
        candidates = list(impls)
    candidates = candidates or options.candidates_of(table, [impl.name for impl in impls.values()])
    for name in candidates:
        impls[name.casefold()].role = Role.CANDIDATE
