"""A folder of code that a worker may import from."""

from dataclasses import dataclass
from pathlib import Path

from ..records import Source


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
