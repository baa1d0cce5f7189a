"""Turns parsed files into runs with their attempts. Nothing is stored here."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from .. import __version__
from ..records import Attempt, Key, Measurement, Run
from .measurements import TableResults
from .options import ImportOptions, words_of
from .parsed import FileLine, ParsedRun

_QUANTITIES = {"speed", "time", "runtime", "latency", "perf", "performance", "memory", "mem", "peak"}


@dataclass
class ImportedRun:
    parsed: ParsedRun
    run: Run
    attempts: list[Attempt]


def imported_runs(parsed_runs: Sequence[ParsedRun], options: ImportOptions) -> list[ImportedRun]:
    """Oldest first."""
    try:
        by_run = _read_tables(parsed_runs, options)
        everything = [results for own in by_run for results in own]
        for own in by_run:
            for memory in [results for results in own if "memory" in results.kinds]:
                own.remove(memory)
                _add_memory(memory, own, everything)
        found = [_imported(run, own, options) for run, own in zip(parsed_runs, by_run, strict=True) if own]
    finally:
        options.require_all()  # Any other error may be caused by a placeholder.
    return sorted(found, key=lambda imported: imported.run.started_at)


def _read_tables(parsed_runs: Sequence[ParsedRun], options: ImportOptions) -> list[list[TableResults]]:
    alike = defaultdict(list)
    for table in (table for parsed in parsed_runs for table in parsed.tables):
        alike[tuple(table.header.cells)].append(table)
    return [[TableResults(t, alike[tuple(t.header.cells)], options) for t in p.tables] for p in parsed_runs]


def _add_memory(memory: TableResults, own: list[TableResults], everything: list[TableResults]) -> None:
    """To the timed table of the same name but for words like "speed", in its own file or else in another."""
    partners = [r for r in everything if "memory" not in r.kinds and _subject(r) == _subject(memory)]
    found = [partner for partner in partners if partner in own] or partners
    if len(found) != 1:
        raise memory.table.header.place.error(
            f"{memory.table.name} holds memory, which is stored beside times, and {len(found) or 'no'} "
            "tables of times have that name with 'speed' or 'time' for 'memory'; import it together with one"
        )
    timed = {(row.config, each.impl): each for _, row in found[0].rows for each in row.measurements}
    for place, row in memory.rows:
        for each in row.measurements:
            if (row.config, each.impl) not in timed:
                raise place.error(f"{found[0].table.name} has no {each.impl} at {row.config} to go with this")
            timed[row.config, each.impl].peak_bytes = each.peak_bytes


def _subject(results: TableResults) -> list[str]:
    return [word for word in words_of(results.table.name) if word not in _QUANTITIES]


def _imported(parsed: ParsedRun, tables: Sequence[TableResults], options: ImportOptions) -> ImportedRun:
    device, started_at = options.device_of(parsed), options.date_of(parsed)
    # Without the tables' names, since a CSV has its name from the file's.
    numbers = sorted({number for results in tables for number in results.written})
    if not numbers:
        raise parsed.place.error("no cell holds a time or a rate")
    digest = hashlib.sha256(repr(((parsed.device or "").casefold(), numbers)).encode()).hexdigest()
    run = Run(
        run_id=f"{started_at:%Y%m%dT%H%M%SZ}-{digest[:6]}",
        started_at=started_at,
        version=__version__,
        device=device,
        arch=parsed.arch,
        trial=parsed.trial,
        sources=[source for source, _ in parsed.sources],
        imported_from=parsed.place.file.name,
    )
    attempts = _merged([row for results in tables for row in results.rows])
    for record in (run, *attempts):
        vars(record).update(parsed.software)
    for attempt in attempts:
        attempt.run_id, attempt.device, attempt.arch = run.run_id, device, parsed.arch
        attempt.method_note = parsed.settings
        for each in attempt.measurements:
            name = f"{attempt.kernel}/{each.impl}"
            each.sources = [s for s, users in parsed.sources if any(fnmatchcase(name, u) for u in users)]
    return ImportedRun(parsed, run, attempts)


def _merged(rows: Sequence[tuple[FileLine, Attempt]]) -> list[Attempt]:
    """A page has a table for each candidate, and each repeats the baselines."""
    first: dict[Key, tuple[FileLine, Attempt]] = {}
    lines: dict[Key, dict[str, Measurement]] = defaultdict(dict)
    for place, attempt in rows:
        earlier, _ = first.setdefault(attempt.key, (place, attempt))
        for each in attempt.measurements:
            if lines[attempt.key].setdefault(each.impl, each) != each:
                raise place.error(
                    f"{attempt.kernel} {attempt.config} is also on line {earlier.line}, with other figures; "
                    "give each capture its own file, or its own 'Captured' line"
                )
    return [replace(attempt, measurements=[*lines[key].values()]) for key, (_, attempt) in first.items()]
