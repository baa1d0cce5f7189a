"""What the timers time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Call:
    """One implementation bound to one copy of its inputs."""

    name: str
    run: Callable[[], object]
    setup: Callable[[], object] | None = None  # untimed, before each run: a forward pass, or restoring inputs
    on_cpu: bool = False  # so there is no GPU work to wait for

    def once(self) -> None:
        if self.setup:
            self.setup()
        self.run()
