"""Starts a run's workers while Prefect starts, since either takes seconds.

It is a guess. The flow still pins and checks out by itself, and takes them only if it comes to the same.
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

_waiting: list[LeasedDevices] = []  # at most one


@contextlib.contextmanager
def head_start(config: Config, request: Request) -> Iterator[None]:
    """Only with a free device and checkouts that are ready, so that it never waits or builds."""
    try:
        # The flow meets any failure or warning again, and reports it.
        with contextlib.suppress(NightbenchError, OSError), _unlogged():
            if (trees := _ready_trees(config, request)) and leases.one_is_free():
                workspace = Workspace(config, trees, config.measure.method())
                _waiting.append(devices := LeasedDevices(workspace, wait_s=0))
                start_workers(devices.held[0], Selection(request.kernels), measuring=True)
        yield
    finally:
        _give_up()


def give_up_unless_at(commits: Mapping[str, str]) -> None:
    """Other commits may need a long build, for which no device should be held."""
    if _waiting:
        guessed = {tree.source.name: tree.source.sha for tree in _waiting[0].workspace.trees}
        if not commits.items() <= guessed.items():
            _give_up()


def devices_for(workspace: Workspace) -> LeasedDevices:
    """Those that had the head start, if they fit, or else new ones. The caller closes them."""
    if _waiting and _waiting[0].workspace == workspace:
        return _waiting.pop()
    _give_up()
    return LeasedDevices(workspace, wait_for_quiet=True)


def _give_up() -> None:
    if _waiting:
        _waiting.pop().close()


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
