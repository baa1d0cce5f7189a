"""nightbench's cache folder. Everything in it may be deleted between runs."""

import hashlib
import json
import os
from pathlib import Path

import platformdirs


def folder(name: str) -> Path:
    home = Path(os.environ.get("NIGHTBENCH_HOME") or platformdirs.user_cache_dir("nightbench"))
    path = home.expanduser().resolve() / name
    path.mkdir(parents=True, exist_ok=True)
    return path


def key(*parts: object) -> str:
    """A short name for a cache entry that depends on `parts`."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]
