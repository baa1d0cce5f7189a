"""All of the latest results, in a file for each device and kernel. Only a family or a row loads it."""

import json
from collections.abc import Sequence

from ...analysis.why import short_name
from ...grouping import grouped
from ...records import IMPORTED, Launch, Result
from .. import notes
from ..snapshot import Snapshot
from .metrics import TIME_DECIMALS, measures, rounded, unit_of
from .scripts import METHOD, Entry, file_name, filled, script, shortened


def files(snapshot: Snapshot) -> dict[str, str]:
    found: dict[str, str] = {}
    for kernel, own in grouped(snapshot.results, lambda result: result.kernel).items():
        said = [vars(note) for note in (*notes.authors_notes(own), *notes.caveats(own))]
        rows = map(_row, grouped(own, lambda result: result.key).values())
        found |= script(f"details/{file_name(snapshot.run.device, kernel)}", [{"notes": said}, *rows])
    return found


def _row(together: Sequence[Result]) -> Entry:
    row = together[0]
    return filled(
        config=row.config,
        mode=row.mode,
        params=json.loads(row.params),
        flops=row.flops,
        bytes=row.bytes,
        dtype=row.flops_dtype,
        method={name: getattr(row, name) for name in METHOD},
        warmup=row.warmup is not None and str(row.warmup),
        repeat=row.repeat,
        software=notes.software(together),
        impls=list(map(_implementation, together)),
    )


def _implementation(result: Result) -> Entry:
    return filled(
        name=result.impl,
        role=result.role,
        status=result.status,
        reason=result.reason,
        path=result.path,
        onCpu=result.on_cpu,
        measures=measures(result),
        unit=unit_of(result),
        attempts=result.timer != IMPORTED and result.runs,
        launchCount=result.launch_count,
        launches=list(map(_launch, result.launch_details or [Launch(name=name) for name in result.launches])),
    )


def _launch(launch: Launch) -> Entry:
    """Older results have only its name."""
    known = {"spills": launch.spill_bytes, "shared": launch.shared_bytes}  # Here 0 says something.
    return {name: value for name, value in known.items() if value is not None} | filled(
        name=short_name(launch.name),
        fullName=shortened(launch.name),
        count=launch.count > 1 and launch.count,
        time=rounded(launch.time_us, TIME_DECIMALS),
        grid=launch.grid,
        block=launch.block,
        registers=launch.registers,
        settings=" ".join(f"{name}={value}" for name, value in launch.settings.items()),
    )
