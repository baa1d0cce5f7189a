"""Turns parsed files into runs with their attempts. Nothing is stored here."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from .. import __version__
from ..errors import UsageError
from ..grouping import grouped
from ..records import Attempt, Key, Measurement, Run
from ..reported.names import subject_of
from ..store.store import new_run_id
from .measurements import TableResults
from .options import ImportOptions
from .parsed import FileLine, ParsedRun
from .pivot import pivoted


@dataclass
class ImportedRun:
    parsed: ParsedRun
    run: Run
    attempts: list[Attempt]


def imported_runs(parsed_runs: Sequence[ParsedRun], options: ImportOptions) -> list[ImportedRun]:
    """Oldest first."""
    if options.prompt:  # No question is asked about files that no answer would make readable.
        with warnings.catch_warnings(action="ignore"):
            _read(parsed_runs, replace(options, prompt=None))
    found = _read(parsed_runs, options)
    options.require_all()
    return sorted(found, key=lambda imported: imported.run.started_at)


def _read(parsed_runs: Sequence[ParsedRun], options: ImportOptions) -> list[ImportedRun]:
    try:
        parsed_runs = [run for parsed in parsed_runs for run in pivoted(parsed, options)]
        by_run = _read_tables(parsed_runs, options)
        everything = [results for own in by_run for results in own]
        for own in by_run:
            for memory in [results for results in own if "memory" in results.kinds]:
                own.remove(memory)
                _add_memory(memory, own, everything)
        return [_imported(run, own, options) for run, own in zip(parsed_runs, by_run, strict=True) if own]
    except UsageError:
        if options.lacks("--param"):  # The error may come of a parameter that was taken for a result.
            return []
        raise


def _read_tables(parsed_runs: Sequence[ParsedRun], options: ImportOptions) -> list[list[TableResults]]:
    alike = grouped((t for parsed in parsed_runs for t in parsed.tables), lambda t: tuple(t.header.cells))
    return [[TableResults(t, alike[tuple(t.header.cells)], options) for t in p.tables] for p in parsed_runs]


def _add_memory(memory: TableResults, own: list[TableResults], everything: list[TableResults]) -> None:
    """To the timed table of the same name but for words like "speed", in its own file or else in another."""
    partners = [r for r in everything if "memory" not in r.kinds and _subject(r) == _subject(memory)]
    found = [partner for partner in partners if partner in own]
    if not found and len(partners) != 1:
        name = memory.table.name
        raise memory.table.header.place.error(
            f"{name} holds memory, which is stored beside times, and {len(partners) or 'no'} tables of times "
            "have that name with 'speed' or 'time' for 'memory'; import it together with one, "
            f"or if it holds times, give --unit '{name}=ms'"
        )
    timed = defaultdict(list)
    for row in (row for partner in found or partners for _, row in partner.rows):
        for each in row.measurements:
            timed[row.config, each.impl].append(each)
    for place, row in memory.rows:
        for each in row.measurements:
            if not timed[row.config, each.impl]:
                raise place.error(
                    f"{partners[0].table.name} has no {each.impl} at {row.config} to go with this"
                )
            for partner in timed[row.config, each.impl]:
                if partner.peak_bytes not in (None, each.peak_bytes):
                    raise place.error(f"{each.impl} at {row.config} has other memory in an earlier table")
                partner.peak_bytes = each.peak_bytes


def _subject(results: TableResults) -> list[str]:
    return [*subject_of(results.table.name), results.mode]


def _imported(parsed: ParsedRun, tables: Sequence[TableResults], options: ImportOptions) -> ImportedRun:
    device, started_at = options.device_of(parsed), options.date_of(parsed)
    # Without the tables' names, since a CSV has its name from the file's.
    numbers = sorted({number for results in tables for number in results.written})
    if not numbers:
        raise parsed.place.error("no cell holds a time or a rate")
    digest = hashlib.sha256(repr(((parsed.device or "").casefold(), numbers)).encode()).hexdigest()
    run = Run(
        run_id=new_run_id(started_at, digest),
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
        attempt.device, attempt.arch = device, parsed.arch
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
