"""What `compare --with` installs: each requirement as pip takes it, and whether it reaches the workers."""

import importlib.machinery
import json
import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

import packaging.requirements
from packaging.utils import canonicalize_name

from ..config import Config
from ..config.values import git_argument
from ..errors import UsageError
from ..local.secrets import without_credentials
from . import environments, interpreter
from .tree import Tree

_PATH = re.compile(r"(?P<path>[.~].*?|.*?/.*?|.*?\.(whl|tar\.gz|zip))(?P<extras>\[[\w, .-]*\])?")
_AT_COMMIT = re.compile(r"@[0-9a-f]{40,64}($|[#\s])")


@dataclass(frozen=True)
class Requirement:
    text: str
    name: str | None
    stamp: int  # It changes whenever the same text may give other code.

    @property
    def is_direct(self) -> bool:
        """Whether it is a path or a URL, which may hold any code under any version."""
        return self.name is None


def parse(typed: str) -> Requirement:
    text, now = git_argument(typed), time.time_ns()
    if "://" in text:
        return Requirement(text, None, 0 if _AT_COMMIT.search(text) else now)
    if found := _PATH.fullmatch(text):
        path = Path(found["path"]).expanduser().absolute()
        if not path.exists():
            raise UsageError(f"--with {without_credentials(text)}: there is no such file or folder")
        stamp = path.stat().st_mtime_ns if path.is_file() else now
        return Requirement(f"{path}{found['extras'] or ''}", None, stamp)
    try:
        parsed = packaging.requirements.Requirement(text)
    except packaging.requirements.InvalidRequirement:
        raise UsageError(f"--with {text} is no requirement, path or URL; write it as triton==3.9.0") from None
    is_exact = any(each.operator == "==" and "*" not in each.version for each in parsed.specifier)
    return Requirement(text, canonicalize_name(parsed.name), 0 if is_exact else now)


def install_command(requirements: Sequence[Requirement]) -> str:
    wanted = shlex.join(each.text for each in requirements)
    if not (direct := shlex.join(each.text for each in requirements if each.is_direct)):
        return f"pip install {wanted}"
    # pip would keep an installed copy of the same version, or take a wheel that it once built from that path.
    install = "pip install --no-cache-dir"
    return f"{install} --force-reinstall --no-deps {direct} && {install} {wanted}"


def require_effect(
    config: Config, requirements: Sequence[Requirement], old: Sequence[Tree], new: Sequence[Tree]
) -> None:
    """Refuse a comparison that would say `same` because B runs what A does."""
    unchanged = [tree.source.packages for tree in old] == [tree.source.packages for tree in new]
    if unchanged and not any(each.is_direct for each in requirements):
        asked = " ".join(each.text for each in requirements)
        raise UsageError(f"A has {asked} already; give --with another version, as in triton==3.9.0")
    of_repos = [path for tree in new for path in tree.pythonpath]
    pythonpath = interpreter.environment(config, of_repos, interpreter.python_of(config))["PYTHONPATH"]
    folders = list(filter(None, pythonpath.split(os.pathsep)))
    for package in _installed_for(requirements, new):
        for module in _modules(package):
            if (spec := importlib.machinery.PathFinder.find_spec(module, folders)) and spec.origin:
                raise UsageError(
                    f"--with installs {package.name} {package.version}, but both sides would import "
                    f"{module} from {spec.origin}; if that is a repo's, compare its commits with --repo"
                )


def _installed_for(requirements: Sequence[Requirement], trees: Sequence[Tree]) -> Iterator[Distribution]:
    """A direct requirement has no name, so any package from a path or URL outside the repos counts."""
    names, any_direct = {each.name for each in requirements}, any(each.is_direct for each in requirements)
    roots = tuple(tree.root.as_uri() for tree in trees)
    for layer in filter(None, (tree.environment for tree in trees)):
        for package in environments.distributions(layer):
            url = json.loads(package.read_text("direct_url.json") or "{}").get("url")
            if canonicalize_name(package.name) in names or (any_direct and url and not url.startswith(roots)):
                yield package


def _modules(package: Distribution) -> list[str]:
    """The top-level module that has the package's name, or else all of them. Some also ship a `tests`."""
    tops = {file.parts[0].partition(".")[0] for file in package.files or ()}
    found = sorted(filter(str.isidentifier, tops))
    return [top for top in found if canonicalize_name(top) == canonicalize_name(package.name)] or found
