"""What a newer benchmark file cannot tell of an older commit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..records import Attempt, Role, Status
from .workspace import Workspace


def skip_newer_code(
    attempts: Sequence[Attempt], origins: Mapping[str, Sequence[Mapping[str, Any]]], workspace: Workspace
) -> None:
    """Skip each candidate that the commit cannot run, and each whose time would be that of newer code."""

    def is_of_the_commit(origin: Mapping[str, Any]) -> bool:
        file = Path(origin["path"])
        if "name" in origin:
            return any(t.environment and file.is_relative_to(t.environment) for t in workspace.trees)
        return not workspace.is_borrowed(file)

    for line in (
        line for attempt in attempts for line in attempt.measurements if line.role == Role.CANDIDATE
    ):
        if line.status == Status.ERROR:
            reason = f"the newer benchmark file fails on this commit: {line.reason}"
        elif line.status != Status.SKIPPED and not any(map(is_of_the_commit, origins[line.impl])):
            reason = "all its code is in the benchmark file, which is newer than this commit"
        else:
            continue
        line.status, line.reason, line.samples_us, line.value = Status.SKIPPED, reason, [], None
