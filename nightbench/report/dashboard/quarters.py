"""History is built a quarter at a time and kept in the cache folder, so a night builds only its own."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path

from ...grouping import grouped
from ...local import caches, home
from ...store.places import Folder
from ...store.store import Store
from . import history, metrics


def files(store: Store) -> dict[str, str]:
    found: dict[str, str] = {}
    stamps = store.run_stamps()
    for quarter, run_ids in grouped(stamps, _quarter_of).items():
        found |= _quarter_files(store, quarter, {run_id: stamps[run_id] for run_id in run_ids})
    return found


def _quarter_of(run_id: str) -> str:
    return f"{run_id[:4]}-Q{(int(run_id[4:6]) + 2) // 3}"


def _quarter_files(store: Store, quarter: str, stamps: Mapping[str, object]) -> dict[str, str]:
    cache = Folder(caches.entry("dashboards", home.key(store.folder.resolve())))
    built_from = home.key(_code(), metrics.SHOWN, stamps)
    if kept := cache.file(quarter):
        key, _, text = kept.read_text().partition("\n")
        if key == built_from:
            return dict(json.loads(text))
    built = history.files(store, quarter, list(stamps))
    cache.write(quarter, f"{built_from}\n{json.dumps(built)}".encode())
    return built


@functools.cache
def _code() -> str:
    """Another version of the report may build other files from the same runs."""
    return home.key([file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))])
