"""Gathers all that can be seen of one implementation on one row, at one commit."""

import contextlib
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from ...analysis.rates import add_rates
from ...analysis.why import short_name
from ...errors import NightbenchError
from ...metrics import METRICS
from ...records import SELF_TIMED, Attempt, Ceiling, Context, Launch, Outcome, Result, Row, Status, part
from ...runner.worker import Stopped
from ..commit_search import briefly
from ..side import Side
from . import code
from .counters import Counters, read_counters


@dataclass(kw_only=True)
class Described:
    ref: str
    commit: str
    time_us: float | None = None
    figures: dict[str, float] = field(default_factory=dict)  # of the other metrics
    tflops: float | None = None
    gbps: float | None = None
    ceiling_share: float | None = None
    launches: list[Launch] = field(default_factory=list)
    operators: list[Launch] = field(default_factory=list)  # torch's, each with its own time on the host
    instructions: dict[str, dict[str, int]] = field(default_factory=dict)  # by code hash, then by opcode
    counters: Counters = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # "trace", and "HASH.ptx" and so on
    missing: list[str] = field(default_factory=list)  # what could not be had, and why


def describe(found: Described, side: Side, row: Attempt, impl: str, folder: Path) -> None:
    """Measure the row once more, so that the code that is written is the code whose launches are shown."""
    side.start(row.kernel, fresh=False)
    attempt = side.measure(row)
    (line,) = (line for line in attempt.measurements if line.impl == impl)
    if line.status != Status.OK:
        raise NightbenchError(f"at {found.ref}, {impl} ended in {line.status}: {line.reason}")
    found.time_us, found.launches = statistics.median(line.samples_us or [0]) or None, line.launch_details
    found.figures = {name: value for name, metric in METRICS.items() if (value := metric.figure(line))}
    if attempt.timer == SELF_TIMED:
        found.missing.append("no launches or trace: the row is timed by its own script")
        return
    folder.mkdir(parents=True, exist_ok=True)
    with _or_missing(found, "no machine code", side):
        _add_code(found, side, folder)
    with _or_missing(found, "no trace", side):
        operators = side.ask("trace", row=part(row, Row), impl=impl, file=folder / "trace.json")
        found.operators, found.files["trace"] = (
            [Launch(**each) for each in operators],
            str(folder / "trace.json"),
        )
    if attempt.device_uuid and (attempt.flops or attempt.bytes):
        with _or_missing(found, "no ceilings", side):
            _add_rates(found, attempt, line, [Ceiling(**each) for each in side.ask("ceilings")])


def add_counters(found: Described, side: Side, row: Attempt, impl: str) -> None:
    if found.launches:
        with _or_missing(found, "no counters", side):
            found.counters = read_counters(side, row, impl)


def _add_code(found: Described, side: Side, folder: Path) -> None:
    names = {launch.code_hash: launch.name for launch in found.launches if launch.code_hash}
    side.ask("write_code", code_hashes=list(names), folder=folder)
    for code_hash, name in names.items():
        for stage in code.STAGES:
            if (raw := folder / f"{code_hash}.{stage}").is_file():
                text = raw.read_text()
                file = raw.rename(folder / f"{re.sub(r'[^A-Za-z0-9_]', '_', short_name(name))}.{raw.name}")
                file.write_text(code.without_places(text, stage))
                found.files[raw.name] = str(file)
                if stage == "sass":
                    found.instructions[code_hash] = code.instruction_mix(text)


def _add_rates(found: Described, attempt: Attempt, line: Outcome, ceilings: list[Ceiling]) -> None:
    result = Result(**part(attempt, Context), **part(line, Outcome), run_id="", started_at=datetime.now(UTC))
    result.time_us = found.time_us
    add_rates(result, ceilings)
    found.tflops, found.gbps, found.ceiling_share = result.tflops, result.gbps, result.ceiling_share


@contextlib.contextmanager
def _or_missing(found: Described, what: str, side: Side) -> Iterator[None]:
    try:
        yield
    except Stopped:
        raise
    except NightbenchError as error:
        found.missing.append(f"{what}: {briefly(error, side.workspace.config)}")
