"""A folder of code that a worker may import from, and the benchmark files in it."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..config.tables import Repo
from ..errors import UsageError
from ..records import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tree:
    root: Path
    source: Source
    pythonpath: tuple[Path, ...] = ()
    benchmarks: tuple[Path, ...] = ()
    key: str | None = None  # names the contents; a working tree, which can change at any time, has none
    lfs_missing: tuple[Path, ...] = ()  # Git LFS files without their contents, which no row may read
    environment: Path | None = None  # that holds the packages which its build installed, if any

    def is_borrowed(self, file: Path) -> bool:
        return any(file == self.root / path for path in self.source.borrowed)


def stand_in(root: Path, kernel: str) -> Path:
    """A placeholder path for a self-timed benchmark, which is declared in the config and has no file."""
    return root / f"[self_timed.{kernel}]"


def search_path(repo: Repo, root: Path) -> tuple[Path, ...]:
    return tuple(root / folder for folder in repo.pythonpath)


def benchmark_files(
    name: str, repo: Repo, root: Path, where: str, local: Path | None = None
) -> tuple[Path, ...]:
    for folder in repo.pythonpath:
        if not (root / folder).is_dir():
            log.warning("%s: pythonpath names %r, which is no folder %s", name, folder, where)
    for pattern in repo.benchmarks:
        if not _matches(root, pattern):
            uncommitted = local and _matches(local, pattern)
            hint = "; it does in the working tree, so commit those files" if uncommitted else ""
            raise UsageError(f"repo {name}: {pattern!r} matches no Python file {where}{hint}")
    files = dict.fromkeys(file for pattern in repo.benchmarks for file in _matches(root, pattern))
    return (*files, *(stand_in(root, kernel) for kernel in repo.self_timed))


def require_scripts(name: str, repo: Repo, root: Path, where: str) -> None:
    """Refuse a missing self-timed script. Checkouts skip this, so that it fails only its own entry."""
    for script in filter(None, (entry.script for entry in repo.self_timed.values())):
        if not (root / script).is_file():
            raise UsageError(f"repo {name}: there is no script {script!r} {where}")


def _matches(root: Path, pattern: str) -> list[Path]:
    found = root.glob(f"{pattern}/*.py" if (root / pattern).is_dir() else pattern)
    return sorted(file for file in found if file.suffix == ".py" and file.name != "__init__.py")
