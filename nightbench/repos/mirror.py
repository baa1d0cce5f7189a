"""Cached bare copies of repos, in which refs are resolved."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from ..config import is_remote, suggestion
from ..errors import NightbenchError
from ..local import caches, home
from ..local.secrets import without_credentials
from .git import GitError, git, transfer, try_git

_TRUSTED = ("refs/heads/*", "refs/tags/*")
_HEAD = "refs/nightbench/remote/HEAD"


class Mirror:
    """The URL is given to each fetch and never saved, since it may hold a token."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.shown = without_credentials(url)
        self.path = caches.entry("mirrors", home.key(self.shown)).with_suffix(".git")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with FileLock(self.path.with_suffix(".lock")):
            for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):  # of a killed git
                stale.unlink(missing_ok=True)
            git(self.path.parent, "init", "--quiet", "--bare", self.path.name)
            yield

    def resolve(self, ref: str, extra_refs: Sequence[str] = (), *, fetch: bool = True) -> str:
        """Fetch, and give the commit that `ref` names now. It must be reachable, because it will be run."""
        patterns = [*_TRUSTED, *extra_refs]
        name, steps = re.split(r"(?=[~^]|$)", ref, maxsplit=1)
        name = _HEAD if name == "HEAD" else name
        with self._locked():
            if fetch:
                # HEAD may be detached, as in CI. It is fetched as a pattern, since it may also be unborn.
                self._fetch(f"+HEAD*:{_HEAD}*", *(f"+{pattern}:{pattern}" for pattern in patterns))
            if len({self._commit(f"refs/{kind}/{name}") for kind in ("heads", "tags")} - {None}) > 1:
                raise NightbenchError(
                    f"{ref!r} is both a branch and a tag; say refs/heads/{ref} or refs/tags/{ref}"
                )
            sha = self._commit(name + steps)
            if sha is None:
                names = git(self.path, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags")
                hint = suggestion(ref, names.split(), "branches and tags")
                raise NightbenchError(f"no branch, tag or commit {ref!r} in {self.shown}; {hint}")
            trusted = [pattern.removesuffix("/*") for pattern in (_HEAD, *patterns)]
            if not git(self.path, "for-each-ref", "--count=1", "--contains", sha, *trusted):
                raise NightbenchError(
                    f"{ref!r} is on no branch or tag of {self.shown}; "
                    "it was force-pushed away, or its ref needs listing in extra_refs"
                )
            return sha

    def require(self, sha: str) -> None:
        """Make sure of a commit that a trusted parent repo points to."""
        with self._locked():
            if not self._commit(sha):
                self._fetch(*(f"+{pattern}:{pattern}" for pattern in _TRUSTED))
            if not self._commit(sha):
                self._fetch(f"{sha}:refs/nightbench/{sha}")

    def check_out(self, sha: str, folder: Path) -> None:
        with self._locked():
            # A local clone hard-links its objects, so it is quick and does not depend on the mirror later.
            git(self.path, "clone", "--quiet", "--no-checkout", str(self.path), str(folder), guard=True)
            git(folder, "fetch", "--quiet", "--update-shallow", "origin", sha)
        git(folder, "checkout", "--quiet", "--detach", sha, guard=True)

    def _commit(self, revision: str) -> str | None:
        return try_git(
            self.path, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        )

    def _fetch(self, *refspecs: str) -> None:
        if not is_remote(self._url) and not Path(self._url).exists():
            raise NightbenchError(f"there is no folder {self._url}")
        options = ("--quiet", "--prune", "--no-tags", "--update-shallow", "--no-write-fetch-head")
        try:
            transfer(self.path, ("fetch", *options), self._url, *refspecs)
        except GitError as error:
            raise NightbenchError(f"cannot fetch {self.shown}: {error}") from None
