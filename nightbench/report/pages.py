"""The baseline pages: one for each device model with its companions, a pure function of the store."""

from collections import defaultdict
from collections.abc import Sequence

from ..analysis.rates import describe_rate
from ..records import LEAK_CYCLES, Key, Result, Role, Row, Run, Status, Track, Verdict
from ..store.history import History
from ..store.store import Store
from . import changes, notes, templating
from .names import companion_name, page_name
from .plot import svg
from .tables import tables, titles
from .views.break_even import CLEAR_LEAD
from .views.choice import KernelViews, kernels
from .views.cpu_vs_gpu import CpuVsGpu
from .views.section import Section

_TEMPLATES = templating.environment()
_TEMPLATES.filters |= {
    "counted": notes.counted,
    "moment": "{:%Y-%m-%d %H:%M} UTC".format,
    "row_name": notes.row_name,
    "describe_change": changes.describe,
    "describe_rate": describe_rate,
    "describe_source": notes.describe_source,
}
_TEMPLATES.globals |= {
    "companion_name": companion_name,
    "CLEAR_LEAD": CLEAR_LEAD,
    "LEAK_CYCLES": LEAK_CYCLES,
    "MOST_NAMED": notes.MOST_NAMED,
}


def latest_pages(store: Store) -> dict[str, str]:
    """Each row's latest result: the pages and their companions, by file name. Trials are left out."""
    files: dict[str, str] = {}
    for device in store.devices():
        past = History.of(store, device)
        if runs := past.runs(store):
            files |= _files(runs, *_latest_results(store, runs), [*past.tracks.values()])
    return files


def pages_of(store: Store, run: Run) -> dict[str, str]:
    """Of one run alone, trial or not."""
    return _files([run], store.results(run.run_id), [], [])


def _latest_results(store: Store, runs: Sequence[Run]) -> tuple[list[Result], list[Row]]:
    """The results to show, and the rows that the latest run no longer defines."""
    whole = max((index for index, run in enumerate(runs) if run.defines_all_rows), default=0)
    catalog = {row.key: row for run in reversed(runs[whole:]) for row in run.catalog}
    found: dict[Key, list[Result]] = {}
    for run in reversed(runs):
        rows = defaultdict(list)
        for result in store.results(run.run_id):
            rows[result.key].append(result)
        found = {key: results for key, results in rows.items() if key in catalog} | found
        if len(found) == len(catalog):
            break
    removed = [
        row for run in runs[-2:-1] if not run.imported_from for row in run.catalog if row.key not in catalog
    ]
    return [result for key in catalog for result in found.get(key, ())], removed


def _files(
    runs: Sequence[Run], results: Sequence[Result], removed: Sequence[Row], tracks: Sequence[Track]
) -> dict[str, str]:
    device = runs[-1].device
    sections: dict[str, list[Section]] = {}
    device_pages: dict[str, str] = {}
    companions: dict[str, str] = {}
    for kernel in kernels(results):
        sections[kernel.name] = kernel.sections()
        plots = [section.plot for section in sections[kernel.name]]
        if comparison := kernel.comparison():
            name = device_pages[kernel.name] = companion_name(device, kernel.name, "cpu-vs-gpu.md")
            companions[name] = _cpu_vs_gpu_page(runs[-1], kernel, comparison)
            plots.append(comparison.plot)
        companions |= {companion_name(device, kernel.name, plot.name): svg(plot) for plot in plots if plot}
    return {
        page_name(device): _baseline_page(runs, results, removed, tracks, sections, device_pages)
    } | companions


def _cpu_vs_gpu_page(run: Run, kernel: KernelViews, comparison: CpuVsGpu) -> str:
    results = kernel.results
    measured = [result for result in results if result.status == Status.OK]
    return _TEMPLATES.get_template("cpu_vs_gpu.md.j2").render(
        run=run,
        kernel=kernel.name,
        comparison=comparison,
        on_cpu=titles(r for r in results if r.on_cpu and r.role != Role.YARDSTICK).values(),
        on_gpu=titles(r for r in results if not r.on_cpu and r.role != Role.YARDSTICK).values(),
        notes=notes.failures(results) + notes.caveats(results),
        authors_notes=notes.authors_notes(results),
        captures={result.run_id: result.started_at for result in results},
        methods=notes.methods(measured),
        provenance=notes.provenance(results, ()),
        software=notes.distinct(measured, notes.describe_software),
    )


def _baseline_page(
    runs: Sequence[Run],
    results: Sequence[Result],
    removed: Sequence[Row],
    tracks: Sequence[Track],
    sections: dict[str, list[Section]],
    device_pages: dict[str, str],
) -> str:
    run = runs[-1]
    shown = {result.run_id for result in results}
    tonight = [result for result in results if result.run_id == run.run_id]
    measured = [result for result in results if result.status == Status.OK]
    current = changes.with_acceptances(results, tracks)
    judged = [result for result in tonight if result.verdict]
    return _TEMPLATES.get_template("baseline.md.j2").render(
        run=run,
        earlier=[
            (other, list(dict.fromkeys(r.kernel for r in results if r.run_id == other.run_id)))
            for other in runs[:-1]
            if other.run_id in shown
        ],
        judged=judged,
        lost=not tonight and not run.problems,
        news=changes.news(current),
        still_open=changes.still_open(current),
        also_open=changes.unmentioned_regressions(results, tracks),
        accepted=changes.acceptances(tracks, since=runs[-2].started_at if len(runs) > 1 else None),
        new=[result for result in judged if result.verdict == Verdict.NEW],
        removed=removed,
        skipped=notes.skipped_rows(results),
        failures=notes.failures(results),
        notes=notes.caveats(results) + notes.authors_notes(results),
        provenance=notes.provenance(results, run.sources),
        devices=notes.distinct(measured or results, notes.describe_device),
        methods=notes.methods(measured),
        phases=notes.describe_phases(run),
        software=notes.distinct(measured, notes.describe_software),
        tables=tables(results),
        sections=sections,
        device_pages=device_pages,
    )
