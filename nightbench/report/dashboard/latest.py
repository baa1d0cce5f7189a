"""What the first screen and the table need: each device, its kernels, and each candidate's latest result."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from ...grouping import grouped
from ...records import FAILURES, Result, Role, Status, Verdict
from ...store.store import Store
from ..cpu_vs_gpu import VIEW as CPU_VS_GPU
from ..marks import bound_marks, warning_marks
from ..names import companion_name, page_name
from ..snapshot import Snapshot
from ..tables import by_kernel, chosen_views, tables
from . import findings
from .metrics import RATIO_DECIMALS, SHOWN, measures, rounded, time_of, unit_of
from .scripts import Entry, file_name, filled, moment, run_entry, script, shortened

_SETTLED = (Verdict.NEW, Verdict.ACCEPTED)  # The reason for any other verdict is part of a finding.


def files(store: Store, snapshots: Sequence[Snapshot], history: Collection[str]) -> dict[str, str]:
    """`history` names the files of history, which the page cannot list for itself."""
    by_name = grouped(sorted(history), lambda path: PurePosixPath(path).name)
    entries: list[Entry] = [{"metrics": [metric._asdict() for metric in SHOWN]}]
    for snapshot in snapshots:
        entries += [_device(snapshot, by_name), *_kernels(snapshot, by_name), *_rows(store, snapshot)]
    return script("latest.js", entries)


def _device(snapshot: Snapshot, history: dict[str, list[str]]) -> Entry:
    last, name = snapshot.run, file_name(snapshot.run.device)
    # An import knows nothing of the schedule or the card.
    nights = [run for run in (last, *reversed(snapshot.earlier)) if not run.imported_from]
    ceilings = next((run.ceilings for run in nights if run.ceilings), [])
    return filled(
        device=last.device,
        history=history.get(name),
        page=page_name(last.device),
        runs=[*map(run_entry, snapshot.earlier), run_entry(last, unreadable=snapshot.unreadable)],
        nextDue=nights and nights[0].next_due and moment(nights[0].next_due),
        ceilings={ceiling.name: ceiling.measured for ceiling in ceilings},
    )


def _kernels(snapshot: Snapshot, history: dict[str, list[str]]) -> Iterator[Entry]:
    device, ran = snapshot.run.device, by_kernel(snapshot.results)
    renamed = {old: new for run in (*snapshot.earlier, snapshot.run) for old, new in run.renamed.items()}
    for kernel, own in grouped(snapshot.results, lambda result: result.kernel).items():
        views, name = chosen_views(own), file_name(device, kernel)
        former = [old for old, new in renamed.items() if new == kernel]
        yield filled(
            kernel=kernel,
            file=name,
            formerly=former,
            history=[path for each in (*former, kernel) for path in history.get(file_name(device, each), ())],
            page=CPU_VS_GPU in views and kernel in ran and companion_name(device, kernel, "cpu-vs-gpu.md"),
            comparesDevices=CPU_VS_GPU in views,
            size=views.get("sweep") or views.get(CPU_VS_GPU),
            means=[[t.mode, t.candidate, rounded(t.geometric_mean, RATIO_DECIMALS)] for t in tables(own)],
        )


def _rows(store: Store, snapshot: Snapshot) -> Iterator[Entry]:
    found = findings.by_candidate(store, snapshot)
    for together in grouped(snapshot.results, lambda result: result.key).values():
        for result in (result for result in together if result.role == Role.CANDIDATE):
            yield _row(result, together) | filled(findings=found.pop((result.key, result.impl), None))
    for ((kernel, config, mode), impl), own in found.items():
        yield {"gone": True, "kernel": kernel, "config": config, "mode": mode, "impl": impl, "findings": own}


def _row(result: Result, together: Sequence[Result]) -> Entry:
    peers = [other for other in together if other.role != Role.CANDIDATE]
    baseline = next((peer for peer in peers if peer.impl == result.baseline), None)
    return filled(
        kernel=result.kernel,
        config=result.config,
        mode=result.mode,
        impl=result.impl,
        run=result.run_id,
        status=result.status,
        verdict=result.verdict,
        reason=shortened(result.reason or (result.verdict_reason if result.verdict in _SETTLED else None)),
        threshold=result.threshold and round(result.threshold, 3),
        path=result.path,
        measures=measures(result),
        unit=unit_of(result),
        peers=[peer.impl for peer in peers],
        baseline=baseline and [baseline.impl, time_of(baseline), unit_of(baseline)],
        ratio=rounded(result.ratio, RATIO_DECIMALS),
        low=rounded(result.ratio_low, RATIO_DECIMALS),
        high=rounded(result.ratio_high, RATIO_DECIMALS),
        behind=result.ratio and result.ratio < 1,
        tflops=rounded(result.tflops, 0),
        gbps=rounded(result.gbps, 0),
        share=result.ceiling_share and round(result.ceiling_share, 2),
        marks=_marks(result, peers),
    )


def _marks(result: Result, peers: Sequence[Result]) -> list[str]:
    """What a reader must know before believing the row's numbers."""
    if result.status != Status.OK:
        return []
    missing = (peer for peer in peers if peer.role == Role.BASELINE and peer.status != Status.OK)
    return [
        *warning_marks(result, *peers),
        *(f"{peer.impl} {'failed' if peer.status in FAILURES else 'skipped'}" for peer in missing),
        *(["wall time"] if result.timer == "wall" else []),
        *bound_marks(result),
    ]
