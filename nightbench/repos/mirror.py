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
from .git import Git, retried, transfer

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
            Git(self.path.parent).init(self.path.name, bare=True)
            yield

    def resolve(self, ref: str, extra_refs: Sequence[str] = (), *, fetch: bool = True) -> str:
        """Fetch, and give the commit that `ref` names. It will be run, so a trusted ref must reach it."""
        patterns = [*_TRUSTED, *extra_refs]
        name, steps = re.split(r"(?=[~^]|$)", ref, maxsplit=1)
        name = _HEAD if name == "HEAD" else name
        with self._locked():
            if fetch:
                # HEAD may be detached, as in CI. It is fetched as a pattern, since it may also be unborn.
                self._fetch(f"+HEAD*:{_HEAD}*", *(f"+{pattern}:{pattern}" for pattern in patterns))
            if len({self._commit(f"refs/{kind}/{name}") for kind in ("heads", "tags")} - {""}) > 1:
                raise NightbenchError(
                    f"{ref!r} is both a branch and a tag; say refs/heads/{ref} or refs/tags/{ref}"
                )
            sha = self._commit(name + steps)
            if not sha:
                names = Git(self.path).for_each_ref("refs/heads", "refs/tags", format="%(refname:short)")
                hint = suggestion(ref, names.split(), "branches and tags")
                raise NightbenchError(f"no branch, tag or commit {ref!r} in {self.shown}; {hint}")
            trusted = [pattern.removesuffix("/*") for pattern in (_HEAD, *patterns)]
            if not Git(self.path).for_each_ref(trusted, count=1, contains=sha):
                raise NightbenchError(
                    f"{ref!r} is on no branch or tag of {self.shown}; "
                    "it was force-pushed away, or its ref needs listing in extra_refs"
                )
            return sha

    def require(self, sha: str) -> None:
        """Fetch a submodule's commit if it is missing. Its parent repo vouches for it."""
        with self._locked():
            if not self._commit(sha):
                retried(lambda: self._fetch(*(f"+{pattern}:{pattern}" for pattern in _TRUSTED)))
            if not self._commit(sha):
                retried(lambda: self._fetch(f"{sha}:refs/nightbench/{sha}"))

    def check_out(self, sha: str, folder: Path) -> None:
        with self._locked():
            # A local clone hard-links its objects, so it is quick and does not depend on the mirror later.
            Git(self.path, guard=True).clone(self.path, folder, quiet=True, no_checkout=True)
            Git(folder).fetch("origin", sha, quiet=True, update_shallow=True)
        Git(folder, guard=True).checkout(sha, quiet=True, detach=True)

    def _commit(self, revision: str) -> str:
        return Git(self.path, check=False).rev_parse(
            "--end-of-options", f"{revision}^{{commit}}", verify=True
        )

    def _fetch(self, *refspecs: str) -> None:
        if not is_remote(self._url) and not Path(self._url).exists():
            raise NightbenchError(f"there is no folder {self._url}")
        options = {"prune": True, "no_tags": True, "update_shallow": True, "no_write_fetch_head": True}
        try:
            transfer(self.path, "fetch", self._url, *refspecs, **options)
        except NightbenchError as error:
            raise type(error)(f"cannot fetch {self.shown}: {error}") from None
