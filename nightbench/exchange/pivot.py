"""Gives each implementation a column of its own, where a file names them in its cells or is JSON."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from ..errors import UsageError
from ..records import Status
from ..reported.figures import ALONE, IMPL_TITLE, Figure, with_impls
from ..reported.long_tables import figures_in, value_column
from ..reported.names import is_named, names_memory, plain, subject_of
from ..units import unit_name_in, unit_named
from .columns import is_ratio, is_text, result_column
from .dates import read_date
from .numbers import Numbers, is_nothing, is_number, unit_of
from .options import ImportOptions
from .parsed import FileLine, ParsedRun, TextRow, TextTable

_SIZE_TITLE = re.compile(r"(\w+ ?= ?)?\d[\dxkKM, ]*( ?[(\[].*[)\]])?")  # as 1024, 64x64 or N=8 (ms)
_LISTED = re.compile(r"([^\s=,;][^=,;]*?) ?= ?(\d[\d.,]*(?<!,)[^,;]*)")  # as in "a=1.5, b=2"
_LONGEST_PAUSE = timedelta(hours=6)  # between two lines of one capture


def pivoted(parsed: ParsedRun, options: ImportOptions) -> list[ParsedRun]:
    """Lines that name their device and time make several runs of one file."""
    figures = _named(parsed.figures, parsed.place.file.stem, options)
    wide, ours = [], defaultdict[str | None, list[str]](list)
    for table in parsed.tables:
        if parsed.run_id or table.baselines:
            wide.append(table)
        elif found := _from_pairs(table, ours[table.own_name], options) or _from_lines(table, options):
            figures += _named(found, table.own_name, options)
        else:
            wide.append(table)
    runs = {(parsed.device, parsed.date): replace(parsed, tables=wide)}
    for capture in _captures(figures):
        device, date = capture[0].device or parsed.device, capture[0].date or parsed.date
        run = runs.setdefault((device, date), replace(parsed, tables=[], device=device, date=date))
        run.tables += _tables(_without_lone_memory(capture, parsed), parsed, ours)
    return [run for run in runs.values() if run.tables]


def _named(figures: Sequence[Figure], name: str, options: ImportOptions) -> list[Figure]:
    unnamed = [figure for figure in figures if figure.impl is None]
    figures = with_impls([replace(figure) for figure in figures], options.candidates)
    if unnamed and any(figure.impl for figure in figures):
        options.used.add("--candidate")
    spellings: dict[str, str] = {}
    for figure in figures:
        impl = figure.impl or ALONE
        figure.kernel, figure.impl = figure.kernel or name, spellings.setdefault(impl.casefold(), impl)
    return figures


def _lines(table: TextTable) -> list[tuple[int, dict[str, object]]]:
    numbers = Numbers(cell for line in table.lines for cell in line.cells)

    def typed(cell: str, place: FileLine) -> object:
        with contextlib.suppress(UsageError):  # It stays text, and is refused if it must be a figure.
            return numbers.parameter(cell, place)
        return cell

    lines, above = [], [""] * len(table.header.cells)
    for line in table.without_summaries(0):
        start = next(index for index, cell in enumerate(line.cells) if cell)
        above = above[:start] + line.cells[start:]  # Grouped lines often give their config only once.
        cells = {
            title: typed(cell, line.place) for title, cell in zip(table.header.cells, above, strict=False)
        }
        lines.append((line.place.line, cells))
    return lines


def _from_lines(table: TextTable, options: ImportOptions) -> list[Figure]:
    """Of a table with a line for each implementation. Any other gives none."""
    titles = table.header.cells
    texts = {title: cells for index, title in enumerate(titles) if is_text(cells := table.column(index))}
    impls = [title for title, cells in texts.items() if any(is_named(c, options.candidates) for c in cells)]
    if not impls and any(is_named(result_column(0, title).name, options.candidates) for title in titles):
        return []
    impls = impls or [title for title in texts if IMPL_TITLE.fullmatch(plain(title))]
    others = [title for title in titles if title not in impls and not is_ratio(title, titles)]
    values = [column for title in others if (column := value_column(title))]
    if impls and others and all(map(_SIZE_TITLE.fullmatch, others)):
        options.used.add("--candidate")
        return [
            Figure(line=number, config=size.name, impl=str(cells[impls[0]]), value=cells[title], unit=unit)
            for number, cells in _lines(table)
            for title in others
            for size, unit in [(result_column(0, title), unit_name_in(title))]
        ]
    if impls:
        is_long = len(values) == 1 or any(column.is_plain for column in values)
    else:  # such as the median and the minimum of one implementation, or its time and its rate
        kinds = {getattr(unit_named(column.unit or ""), "kind", None) for column in values}
        varied = len(kinds) > 1 or any(column.is_centre for column in values)
        is_long = len(values) > 1 and varied and all(column.is_plain for column in values)
    return _figures(table, _lines(table), options) if is_long else []


def _figures(
    table: TextTable, lines: Sequence[tuple[int, dict[str, object]]], options: ImportOptions
) -> list[Figure]:
    named = options.params_of(table, table.header.cells, None)
    try:
        figures = figures_in(lines, named)
    except ValueError as error:
        raise table.header.place.error(str(error)) from None
    for figure in figures:
        stated = unit_of(str(figure.value)) or unit_named(figure.unit or "")
        figure.is_memory |= stated.kind == "memory" if stated else names_memory(table.name)
    return figures


def _from_pairs(table: TextTable, ours: list[str], options: ImportOptions) -> list[Figure]:
    """Of a table with pairs of columns such as "ref impl" and "ref (us)". It adds to `ours`."""
    titles = table.header.cells
    sides = {plain(result_column(0, title).name): title for title in titles}
    naming = {title: found for title in titles if (found := IMPL_TITLE.fullmatch(plain(title))) and found[1]}
    pairs = {t: sides[side] for t, found in naming.items() if (side := found[1].strip()) in sides}
    if not pairs:
        return []
    ratio = next((title for title in titles if is_ratio(title, titles)), None)
    wanted = [*options.candidates, "ours", *(ratio or "").split("/")[1:]]
    unpaired = [t for t in titles if t not in (*naming, *pairs.values(), ratio) and value_column(t)]
    rest = [title for title in titles if title not in (*naming, *pairs.values(), ratio, *unpaired)]
    our_titles = [t for t in (*pairs.values(), *unpaired) if is_named(result_column(0, t).name, wanted)]
    their_title = next((title for title in pairs.values() if title not in our_titles), [*pairs.values()][-1])
    lines = []
    for number, cells in _lines(table):
        results = [(str(cells[naming_title]), title, cells[title]) for naming_title, title in pairs.items()]
        results += [(result_column(0, title).name, title, cells[title]) for title in unpaired]
        speedups = {impl: cells.get(ratio or "") for impl, title, _ in results if title in our_titles}
        ours += speedups
        for listed in (str(cells[title]) for title in naming if title not in pairs):
            results += [(impl, their_title, value) for impl, value in _LISTED.findall(listed)]
        for impl, title, value in (result for result in results if not is_nothing(result[0])):
            unit = unit_name_in(title.replace("_", " "))
            result = {"impl": impl, "value": value, "unit": unit, "speedup": speedups.get(impl)}
            lines.append((number, {title: cells[title] for title in rest} | result))
    options.used.add("--candidate")
    return _figures(table, lines, options) if lines else []


def _captures(figures: Sequence[Figure]) -> Iterator[list[Figure]]:
    """A capture ends with its device, at a long pause, or where a row is measured again."""
    moments = dict.fromkeys((figure.date for figure in figures), datetime.min.replace(tzinfo=UTC))
    for date in filter(None, moments):
        with contextlib.suppress(ValueError):  # It is reported when the run needs its date.
            moments[date] = read_date(date)
    capture: list[Figure] = []
    dates: dict[object, str | None] = {}
    for figure in sorted(figures, key=lambda figure: (figure.device or "", moments[figure.date])):
        if capture and (
            figure.device != capture[-1].device
            or moments[figure.date] - moments[capture[-1].date] > _LONGEST_PAUSE
            or dates.get(figure.key, figure.date) != figure.date
        ):
            yield capture
            capture, dates = [], {}
        capture.append(figure)
        dates[figure.key] = figure.date
    yield from filter(None, [capture])


def _without_lone_memory(figures: Sequence[Figure], parsed: ParsedRun) -> list[Figure]:
    def row(figure: Figure) -> object:
        return *subject_of(figure.kernel or ""), figure.label, figure.mode, figure.impl

    timed = {row(figure) for figure in figures if not figure.is_memory}
    lone = [figure for figure in figures if timed and row(figure) not in timed]
    if lone:
        left_out = f"memory with no time to go with it is left out, here and on {len(lone) - 1} more lines"
        FileLine(parsed.place.file, lone[0].line).warn(left_out)
    return [figure for figure in figures if not timed or row(figure) in timed]


def _tables(
    figures: Sequence[Figure], parsed: ParsedRun, ours: dict[str | None, list[str]]
) -> Iterator[TextTable]:
    groups = defaultdict[tuple[str, str | None, bool], dict[str, dict[str, Figure]]](dict)
    for figure in sorted(figures, key=lambda figure: figure.line):
        row = groups[str(figure.kernel), figure.mode, figure.is_memory].setdefault(figure.label, {})
        first = row.setdefault(str(figure.impl), figure)
        if _cell(first) != _cell(figure):
            raise FileLine(parsed.place.file, figure.line).error(
                f"{figure.label} {figure.impl} is also on line {first.line}, with another figure"
            )
    for (kernel, mode, is_memory), rows in groups.items():
        impls = list(dict.fromkeys(impl for row in rows.values() for impl in row))
        lines = [
            TextRow(
                FileLine(parsed.place.file, (first := next(iter(row.values()))).line),
                [label or "default", *(_cell(row[impl]) if impl in row else "" for impl in impls)],
                params=first.params | first.settings,
                speedups={impl: str(figure.speedup) for impl, figure in row.items()},
            )
            for label, row in rows.items()
        ]
        header = TextRow(lines[0].place, ["", *impls])
        yield TextTable(
            name=kernel, header=header, lines=lines, mode=mode, candidates=ours[kernel], is_memory=is_memory
        )


def _cell(figure: Figure) -> str:
    if figure.status != Status.OK:
        return str(figure.status)
    text = str(figure.value)
    return f"{text} {figure.unit}" if figure.unit and is_number(text) and not unit_of(text) else text or "-"
