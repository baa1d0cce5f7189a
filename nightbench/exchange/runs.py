"""From captures to runs with their attempts. Nothing is stored here."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from .. import __version__
from ..records import Attempt, Key, Measurement, Run
from .answers import Answers, words_of
from .columns import columns_of
from .readings import Reading, read_sheet
from .sheets import Capture, Place

_QUANTITIES = {"speed", "time", "runtime", "latency", "perf", "performance", "memory", "mem", "peak"}


@dataclass
class Imported:
    capture: Capture
    run: Run
    attempts: list[Attempt]


def imported_runs(captures: Sequence[Capture], answers: Answers) -> list[Imported]:
    """Oldest first."""
    try:
        readings = _readings(captures, answers)
        for own in readings:
            for memory in [reading for reading in own if "memory" in reading.kinds]:
                own.remove(memory)
                _add_memory(memory, own, [reading for others in readings for reading in others])
        found = [_imported(c, own, answers) for c, own in zip(captures, readings, strict=True) if own]
    finally:
        answers.require_all()  # Any other error may have come of a stand-in.
    return sorted(found, key=lambda imported: imported.run.started_at)


def _readings(captures: Sequence[Capture], answers: Answers) -> list[list[Reading]]:
    alike = defaultdict(list)
    for sheet in (sheet for capture in captures for sheet in capture.sheets):
        alike[tuple(sheet.header.cells)].append(sheet)
    return [
        [read_sheet(s, columns_of(s, alike[tuple(s.header.cells)], answers), answers) for s in capture.sheets]
        for capture in captures
    ]


def _add_memory(memory: Reading, own: Sequence[Reading], everything: Sequence[Reading]) -> None:
    """To the timed table of the same name but for words like "speed", in its own file or else in another."""

    def partners(readings: Sequence[Reading]) -> list[Reading]:
        return [r for r in readings if "memory" not in r.kinds and _subject(r) == _subject(memory)]

    found = partners(own) or partners(everything)
    if len(found) != 1:
        raise memory.sheet.header.place.error(
            f"{memory.sheet.name} holds memory, which is stored beside times, and {len(found) or 'no'} "
            "tables of times have that name with 'speed' or 'time' for 'memory'; import it together with one"
        )
    timed = {(row.config, each.impl): each for _, row in found[0].rows for each in row.measurements}
    for place, row in memory.rows:
        for each in row.measurements:
            if (row.config, each.impl) not in timed:
                raise place.error(f"{found[0].sheet.name} has no {each.impl} at {row.config} to go with this")
            timed[row.config, each.impl].peak_bytes = each.peak_bytes


def _subject(reading: Reading) -> list[str]:
    return [word for word in words_of(reading.sheet.name) if word not in _QUANTITIES]


def _imported(capture: Capture, readings: Sequence[Reading], answers: Answers) -> Imported:
    device, started_at = answers.device_of(capture), answers.date_of(capture)
    # Without the tables' names, since a CSV has its name from the file's.
    numbers = sorted({number for reading in readings for number in reading.written})
    if not numbers:
        raise capture.place.error("no cell holds a time or a rate")
    digest = hashlib.sha256(repr(((capture.device or "").casefold(), numbers)).encode()).hexdigest()
    run = Run(
        run_id=f"{started_at:%Y%m%dT%H%M%SZ}-{digest[:6]}",
        started_at=started_at,
        version=__version__,
        device=device,
        arch=capture.arch,
        trial=capture.trial,
        sources=[source for source, _ in capture.sources],
        imported_from=capture.place.file.name,
    )
    attempts = _merged([row for reading in readings for row in reading.rows])
    for record in (run, *attempts):
        vars(record).update(capture.software)
    for attempt in attempts:
        attempt.run_id, attempt.device, attempt.arch = run.run_id, device, capture.arch
        attempt.method_note = capture.settings
        for each in attempt.measurements:
            name = f"{attempt.kernel}/{each.impl}"
            each.sources = [s for s, users in capture.sources if any(fnmatchcase(name, u) for u in users)]
    return Imported(capture, run, attempts)


def _merged(rows: Sequence[tuple[Place, Attempt]]) -> list[Attempt]:
    """A page has a table for each candidate, and each repeats the baselines."""
    first: dict[Key, tuple[Place, Attempt]] = {}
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
