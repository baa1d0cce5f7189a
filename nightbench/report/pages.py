"""The baseline pages: one for each device model, with its plots and further pages."""

from ..store.store import Store
from . import views
from .cpu_vs_gpu import page as cpu_vs_gpu
from .names import companion_name, page_name
from .plot import svg
from .snapshot import Snapshot, latest_snapshots
from .tables import by_kernel, tables
from .templating import render
from .views.section import Section


def latest_pages(store: Store) -> dict[str, str]:
    """Text by file name."""
    return {name: text for snapshot in latest_snapshots(store) for name, text in pages_of(snapshot).items()}


def pages_of(snapshot: Snapshot) -> dict[str, str]:
    run, results = snapshot.run, snapshot.results
    sections: dict[str, list[Section]] = {}
    files: dict[str, str] = {}
    for kernel, own in by_kernel(results).items():
        sections[kernel] = views.sections(own)
        plots = (section.plot for section in sections[kernel] if section.plot)
        files |= {companion_name(run.device, kernel, plot.name): svg(plot) for plot in plots}
        files |= cpu_vs_gpu.files(run, own)
    page = render("baseline.md.j2", latest=snapshot, tables=tables(results), sections=sections, files=files)
    return {page_name(run.device): page} | files
