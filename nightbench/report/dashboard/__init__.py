"""The dashboard: static files that open with no server and no network, a pure function of the store."""

import importlib.util
from pathlib import Path

from ...store.store import Store
from .. import templating
from ..snapshot import latest_snapshot
from ..tables import grouped
from . import first_screen, scripts
from .history import HistoryFiles, nights


def files(store: Store) -> dict[str, str]:
    """Text by relative path, all under `dashboard/`. Trials are left out."""
    runs = {run.run_id: run for run in store.runs() if not run.trial}
    histories = {name: HistoryFiles(own) for name, own in grouped(runs.values(), lambda r: r.device).items()}
    for run, results in nights(store, runs):
        histories[run.device].add(run, results)

    found = {file.name: file.read_text(encoding="utf-8") for file in _static_files()}
    entries: list[scripts.Entry] = []
    for device, history in sorted(histories.items()):
        if snapshot := latest_snapshot(store, device):
            entries.append(first_screen.device(snapshot, history.runs) | {"history": history.index()})
            entries += first_screen.rows(snapshot, runs)
        found |= history.files()
    found["latest.js"] = scripts.script("latest.js", map(scripts.line, entries))
    return {f"dashboard/{name}": found[name] for name in sorted(found)}


def _static_files() -> list[Path]:
    """The page, and Plotly's own bundle, which is found without importing plotly."""
    page = [f for f in (templating.FOLDER / "dashboard").iterdir() if f.suffix in (".html", ".css", ".js")]
    plotly = importlib.util.find_spec("plotly")
    folders = (plotly and plotly.submodule_search_locations) or ()
    return page + [file for folder in folders for file in Path(folder).glob("package_data/plotly.min.js")]
