"""Remembers which compilers a benchmark file imports, so that its next worker can do that while it waits.

Only for the same pins and toolchain: other code might set a compiler up before it imports it.
"""

import contextlib
from collections.abc import Collection
from pathlib import Path

from ..local import home
from .workspace import Workspace


def recall(workspace: Workspace, file: Path | None) -> frozenset[str]:
    with contextlib.suppress(OSError):
        if file and (note := _note(workspace, file)):
            return frozenset(note.read_text().split())
    return frozenset()


def remember(workspace: Workspace, file: Path, compilers: Collection[str]) -> None:
    if (note := _note(workspace, file)) and set(compilers) != recall(workspace, file):
        with contextlib.suppress(OSError):  # It only saves time.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(" ".join(compilers))


def _note(workspace: Workspace, file: Path) -> Path | None:
    folder = workspace.jit_folder
    return folder and folder / "preloads" / home.key(file)
