"""The dashboard: static files that open with no server and no network, a pure function of the store."""

import importlib.util
from collections import defaultdict
from pathlib import Path

from ...records import Run
from ...store.history import History
from ...store.store import Store
from .. import templating
from . import scripts
from .history import HistoryFiles
from .latest import Latest
from .reading import nights

_PAGE = templating.FOLDER / "dashboard"
_PAGE_SUFFIXES = (".html", ".css", ".js")


def files(store: Store) -> dict[str, str]:
    """Text by relative path, all under `dashboard/`. Trials are left out."""
    runs = sorted((run for run in store.runs() if not run.trial), key=_order)
    by_device: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_device[run.device].append(run)
    devices = {name: (Latest(own), HistoryFiles(own)) for name, own in sorted(by_device.items())}
    for night in nights(store, runs):
        for view in devices[night.run.device]:
            view.add(night)

    found = {file.name: _text(file) for file in _PAGE.iterdir() if file.suffix in _PAGE_SUFFIXES}
    found |= _chart_library()
    first_screen: list[scripts.Entry] = []
    for device, (latest, history) in devices.items():
        tracks = History.of(store, device).tracks.values()
        first_screen += [latest.device() | {"history": history.index()}, *latest.rows(tracks)]
        found |= history.files()
    found["latest.js"] = scripts.script("latest.js", map(scripts.line, first_screen))
    return {f"dashboard/{name}": found[name] for name in sorted(found)}


def _order(run: Run) -> tuple[object, ...]:
    return run.started_at, run.run_id


def _chart_library() -> dict[str, str]:
    """Plotly's own bundle, found without importing plotly. The page does without it, less the charts."""
    package = importlib.util.find_spec("plotly")
    folders = (package and package.submodule_search_locations) or ()
    bundles = (Path(folder, "package_data", "plotly.min.js") for folder in folders)
    return {bundle.name: _text(bundle) for bundle in bundles if bundle.is_file()}


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8")
