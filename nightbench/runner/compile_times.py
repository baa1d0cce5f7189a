"""Keeps compile times beside the JIT caches, since only the process that fills those ever sees them."""

import contextlib
import json
from collections.abc import Mapping, Sequence

from ..local import home
from ..records import Attempt, Key, Machine
from .workspace import Workspace


def longest(
    workspace: Workspace, machine: Machine, key: Key, seconds: Mapping[str, float]
) -> dict[str, float]:
    """For each implementation, the longer of this time and the one kept for these pins."""
    if not (seconds and (folder := workspace.jit_folder)):
        return dict(seconds)
    file, kept = folder / "compile-times" / home.key(machine.device, key), dict[str, float]()
    with contextlib.suppress(OSError, ValueError):
        kept = json.loads(file.read_text())
    found = kept | {impl: max(time_s, kept.get(impl, 0)) for impl, time_s in seconds.items()}
    if found != kept:
        with contextlib.suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(found))
    return found


def restore(workspace: Workspace, machine: Machine, attempts: Sequence[Attempt]) -> None:
    """Give one row's attempts the compile times that warm caches hid from them."""
    lines = [line for attempt in attempts for line in attempt.measurements if line.compile_s is not None]
    kept = longest(workspace, machine, attempts[0].key, {line.impl: line.compile_s or 0 for line in lines})
    for line in lines:
        line.compile_s = kept[line.impl]
