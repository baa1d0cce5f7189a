"""All of the latest results, in a file for each device and kernel. Only a family or a row loads it."""

import json
from collections.abc import Sequence

from ...records import IMPORTED, Result
from .. import notes
from ..snapshot import Snapshot
from ..tables import grouped
from .metrics import measures, unit_of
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
        measures=measures(vars(result)),
        unit=unit_of(vars(result)),
        attempts=result.timer != IMPORTED and result.runs,
        launchCount=result.launch_count,
        launches=[shortened(name) for name in result.launches],
    )
