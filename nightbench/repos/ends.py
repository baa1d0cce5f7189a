"""The two versions that `compare` is asked for, from the refs as they are typed to built trees."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..config import Config
from ..errors import UsageError
from .ancestry import Ancestry
from .checkout import resolve
from .requirements import parse, require_effect
from .tree import Tree
from .versions import held_pins, latest_benchmarks, moving_repo, trees_at, with_requirements


@dataclass(frozen=True)
class Ends:
    repo: str
    ref_a: str
    ref_b: str | None  # None for the working tree
    a: str
    b: str | None


def ends_of(config: Config, repo: str | None, first: str, second: str | None) -> Ends:
    """As in `git diff`, A..B is A and B, and A...B starts where they part. B may be the working tree."""
    dots = "..." if "..." in first else ".."
    start, found, end = first.partition(dots)
    if end and second:
        raise UsageError(f"{first} names both versions already, so leave out {second}")
    ref_a, ref_b = start or ("HEAD" if found else first), end or second
    repo = moving_repo(config, repo, ref_a, ref_b)
    a, b = resolve(config, repo, ref_a), ref_b and resolve(config, repo, ref_b)
    if found != "...":
        return Ends(repo, ref_a, ref_b, a, b)
    base = Ancestry(config, repo).fork(a, b or resolve(config, repo, "HEAD"))
    if not base:
        raise UsageError(
            f"{ref_a} and {ref_b or 'HEAD'} have no commit in common; "
            "if the clone is shallow, run `git fetch --unshallow`"
        )
    return Ends(repo, f"the merge base with {ref_a}", ref_b, base, b)


def trees_of(config: Config, ends: Ends, asked: Sequence[str]) -> tuple[list[Tree], list[Tree]]:
    """A's and B's. Each borrows the benchmark files that it is too old for. B installs what is `asked`."""
    requirements = list(map(parse, asked))
    repo, held = ends.repo, held_pins(config, ends.repo)
    of_b = with_requirements(config, repo, requirements)
    pins = held | {repo: ends.b} if ends.b else held
    # A working tree has no packages of its own, and its build may not write there.
    copy = bool(re.search(r"\bpip3?\b", of_b.repos[repo].build or ""))
    new = trees_at(of_b, pins, newer=latest_benchmarks(config, repo, ends.b), copy=copy)
    old = trees_at(config, held | {repo: ends.a}, newer=new)
    if not (ends.b or copy) and any(tree.environment for tree in old if tree.source.name == repo):
        new = trees_at(of_b, pins, copy=True)
    if requirements:
        require_effect(config, requirements, old, new)
    return old, new
