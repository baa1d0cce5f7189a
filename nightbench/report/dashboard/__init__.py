"""The dashboard: static files that open with no server and no network, a pure function of the store."""

from ...store.store import Store
from .. import templating
from ..snapshot import latest_snapshots
from . import details, latest, quarters

_PAGE = templating.FOLDER / "dashboard"


def files(store: Store) -> dict[str, str]:
    """Text by relative path, all under `dashboard/`. Trials are left out."""
    snapshots = latest_snapshots(store)
    history = quarters.files(store)
    found = _page_files() | history | latest.files(store, snapshots, history)
    for snapshot in snapshots:
        found |= details.files(snapshot)
    return {f"dashboard/{name}": found[name] for name in sorted(found)}


def _page_files() -> dict[str, str]:
    page = (file for file in _PAGE.rglob("*") if file.suffix in (".html", ".css", ".js"))
    return {file.relative_to(_PAGE).as_posix(): file.read_text(encoding="utf-8") for file in page}
