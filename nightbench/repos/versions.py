"""The trees of one side of a comparison. The sides differ in one repo, and share the others."""

import math
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace

from ..config import FILE_NAME, Config
from ..errors import UsageError
from . import checkout
from .tree import Tree

Pins = Mapping[str, str]  # a commit for each repo


def moving_repo(config: Config, named: str | None, *refs: str | None) -> str:
    """The repo that the refs are of: the one named, or the only one, or the only one with benchmarks."""
    if not config.repos:
        raise UsageError(
            f"commits are those of a repo in {FILE_NAME}, and there is none; see `nightbench init`"
        )
    likely = [name for name, r in config.repos.items() if r.benchmarks or r.self_timed] or list(config.repos)
    if named is None and len(likely) > 1:
        raise UsageError(f"say with --repo which repo the commits are of: {', '.join(config.repos)}")
    name = likely[0] if named is None else named
    for ref in refs:
        if ref is not None:
            config.check_pins({name: ref})
        elif not checkout.local_tree(config, config.repos[name]):
            raise UsageError(f"the url of repo {name} names no working tree, so give a second ref")
    return name


def held_pins(config: Config, moving: str) -> dict[str, str]:
    return {name: checkout.resolve(config, name, None) for name in config.repos if name != moving}


def trees_at(config: Config, pins: Pins, deadline: float = math.inf) -> list[Tree]:
    """Check out and build. A repo without a pin is taken as its working tree."""
    trees: list[Tree] = []
    for name, repo in config.repos.items():
        if name not in pins:
            tree = checkout.working_tree(config, name)
            assert tree  # `moving_repo` refuses a repo that has none.
            trees.append(tree)
            continue
        timeout_s = min(repo.build_timeout_s, deadline - time.monotonic())
        limited = repo.model_copy(update={"build_timeout_s": timeout_s})
        settings = config.model_copy(update={"repos": config.repos | {name: limited}})
        # What was built against a working tree cannot be used again.
        earlier = [replace(tree, key=tree.key or uuid.uuid4().hex) for tree in trees]
        trees.append(checkout.check_out_commit(settings, name, pins[name], earlier))
    return trees
