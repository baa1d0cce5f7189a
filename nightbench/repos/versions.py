"""The trees of one side of a comparison. The sides differ in one repo, and share the others."""

import contextlib
import math
import shlex
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..config import FILE_NAME, Config
from ..errors import NightbenchError, UsageError
from . import checkout
from .ancestry import Ancestry
from .overlays import Overlay, newer_benchmarks, uncommitted
from .repository import open_repo
from .requirements import Requirement, install_command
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
        elif not checkout.local_tree(config, name):
            raise UsageError(f"the url of repo {name} names no working tree, so give a second ref")
    return name


def held_pins(config: Config, moving: str | None = None) -> dict[str, str]:
    return {name: checkout.resolve(config, name, None) for name in config.repos if name != moving}


def trees_at(
    config: Config, pins: Pins, deadline: float = math.inf, newer: Sequence[Tree] = (), *, copy: bool = False
) -> list[Tree]:
    """Check out and build, with the benchmark files of the `newer` trees that a commit lacks.

    A repo without a pin is taken as its working tree, as it is or as a built `copy`.
    """
    trees: list[Tree] = []
    for name, repo in config.repos.items():
        if name not in pins and not copy:
            tree = checkout.working_tree(config, name)
            assert tree  # `moving_repo` refuses a repo that has none.
            trees.append(tree)
            continue
        timeout_s = min(repo.build_timeout_s, deadline - time.monotonic())
        limited = repo.model_copy(update={"build_timeout_s": timeout_s})
        settings = config.model_copy(update={"repos": config.repos | {name: limited}})
        # What was built against a working tree cannot be used again.
        earlier = [replace(tree, key=tree.key or uuid.uuid4().hex) for tree in trees]
        sha, path = pins.get(name), open_repo(config.url_of(name)).path
        overlay = Overlay() if sha else uncommitted(path)
        for tree in newer:
            if sha and tree.source.name == name and tree.benchmarks:
                overlay = newer_benchmarks(repo, tree, path, sha)
        sha = sha or checkout.resolve(config, name, "HEAD")
        trees.append(checkout.check_out_commit(settings, name, sha, earlier, overlay))
    return trees


def latest_benchmarks(config: Config, name: str, sha: str | None) -> list[Tree]:
    """The repo at its configured ref, unbuilt, if that comes after the commit and so may have more files."""
    with contextlib.suppress(NightbenchError):  # A checkout for CI need not have that ref.
        latest = sha and checkout.resolve(config, name, None, quiet=True)
        if sha and latest and latest != sha and Ancestry(config, name).fork(sha, latest) == sha:
            return [checkout.check_out_commit(_with_builds(config, {name: None}), name, latest, [])]
    return []


def with_requirements(config: Config, moving: str, requirements: Sequence[Requirement]) -> Config:
    """Each build installs them first, so that it compiles against them, and last, so that they prevail."""
    if not requirements:
        return config
    # The command is the key of the cache.
    install, stamps = install_command(requirements), [each.stamp for each in requirements]
    builds: dict[str, str | None] = {moving: f"{install} # {stamps}"}
    for name, repo in config.repos.items():
        if repo.build:
            builds[name] = f"{install} && sh -c {shlex.quote(repo.build)} && {install} # {stamps}"
    return _with_builds(config, builds)


def _with_builds(config: Config, builds: Mapping[str, str | None]) -> Config:
    repos = {name: config.repos[name].model_copy(update={"build": build}) for name, build in builds.items()}
    return config.model_copy(update={"repos": config.repos | repos})
