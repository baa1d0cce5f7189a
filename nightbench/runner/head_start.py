"""Starts a run's workers while Prefect starts, since either takes seconds.

It is a guess. The flow still pins and checks out by itself, and takes the workers only if it agrees.
"""

import contextlib
import logging
from collections.abc import Iterator, Mapping

from ..config import Config
from ..devices import leases
from ..errors import NightbenchError
from ..records import Request
from ..repos.checkout import ready_tree
from ..repos.tree import Tree
from .leased import LeasedDevices
from .plan import Selection, start_workers
from .workspace import Workspace, bundled_tree


class HeadStart:
    def __init__(self) -> None:
        self._devices: LeasedDevices | None = None

    def begin(self, config: Config, request: Request) -> None:
        """Only with a free device and checkouts that are ready, so that it never waits or builds."""
        # The flow meets any failure or warning again, and reports it.
        with contextlib.suppress(NightbenchError, OSError), _unlogged():
            if (trees := _ready_trees(config, request)) and leases.one_is_free():
                self._devices = LeasedDevices(Workspace(config, trees, config.measure.method()), wait_s=0)
                start_workers(self._devices.held[0], Selection(request.kernels), measuring=True)

    def give_up_unless_at(self, commits: Mapping[str, str]) -> None:
        """Other commits may need a long build, for which no device should be held."""
        trees = self._devices.workspace.trees if self._devices else ()
        if not commits.items() <= {(tree.source.name, tree.source.sha) for tree in trees}:
            self.close()

    def devices_for(self, workspace: Workspace) -> LeasedDevices:
        """Those that had the head start, if they fit, or else new ones. The caller closes them."""
        if self._devices and self._devices.workspace == workspace:
            devices, self._devices = self._devices, None
            return devices
        self.close()
        return LeasedDevices(workspace, wait_for_quiet=True)

    def close(self) -> None:
        if self._devices:
            self._devices.close()
        self._devices = None


def _ready_trees(config: Config, request: Request) -> list[Tree] | None:
    trees: list[Tree] = []
    for name in config.repos:
        if not (tree := ready_tree(config, name, request.refs.get(name), trees)):
            return None
        trees.append(tree)
    return trees or [bundled_tree()]


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
