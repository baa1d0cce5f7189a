"""Names the code that was measured: by commit where git has it, and by version where a package does."""

import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import __version__
from ..local.secrets import plain_url, without_credentials
from ..records import Source
from .git import Git, work_tree_of
from .submodules import pointers

_REMOTE = re.compile(
    r"(?:(?P<web>https://)|ssh://(?:[\w.-]+@)?|[\w.-]+@)(?P<host>[\w-]+(?:\.[\w-]+)+)"
    r"(?(web)(?P<port>:\d+)?/|(?::\d+/|[:/]))(?P<path>(?:[\w.~-]+/)+[\w.~-]+?)(?:\.git)?/?"
)


def of_repo(name: str, root: Path, *, untracked_is_dirty: bool) -> Source:
    head = Git(root, check=False).log(n=1, format="%H %cI %s")
    if not head:
        return Source(name=name, dirty=True)
    sha, committed_at, subject = head.split(" ", 2)
    changes = Git(root).status(porcelain=True, untracked_files="normal" if untracked_is_dirty else "no")
    return Source(
        name=name,
        sha=sha,
        committed_at=committed_at,
        subject=without_credentials(subject, sure_only=True),
        submodules=_submodules(root),
        dirty=bool(changes),
    )


def web_page(url: str) -> str | None:
    """The repo's web address, on hosts such as GitHub and GitLab."""
    remote = _REMOTE.fullmatch(plain_url(url))
    return remote and f"https://{remote['host']}{remote['port'] or ''}/{remote['path']}"


def _submodules(root: Path, prefix: str = "") -> list[str]:
    found = []
    for path in pointers(root):
        if (root / path / ".git").exists():
            found += [f"{prefix}{path} {Git(root / path).rev_parse('HEAD')}"]
            found += _submodules(root / path, f"{prefix}{path}/")
    return found


def of_bundled(root: Path) -> Source:
    digest = hashlib.sha256()
    for file in sorted(root.rglob("*.py")):
        digest.update(file.relative_to(root).as_posix().encode() + b"\0" + file.read_bytes() + b"\0")
    return Source(name="nightbench.kernels", version=__version__, content_hash=digest.hexdigest()[:16])


def of_origins(origins: Sequence[Mapping[str, Any]], trees: Mapping[Path, Source]) -> list[Source]:
    """The sources of the files and packages that a worker found behind an implementation."""
    found: dict[str, Source] = {}
    for origin in origins:
        file = Path(origin["path"])
        if "name" in origin:
            source = _of_package(origin["name"], origin["version"], origin["sha"], file)
        else:
            source = trees[max(filter(file.is_relative_to, trees), key=lambda root: len(root.parts))]
        found[source.name] = source
    return list(found.values())


@functools.cache
def _of_package(name: str, version: str | None, sha: str | None, file: Path) -> Source:
    # An editable install is whatever its working tree holds now, not what its version says.
    if "site-packages" not in file.parts and Git(file.parent, check=False).ls_files("--", file.name):
        root = work_tree_of(file.parent)
        assert root
        source = of_repo(name, root, untracked_is_dirty=False)
        source.version = version
        return source
    return Source(name=name, version=version, sha=sha)
