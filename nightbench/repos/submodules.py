"""Checks out submodules through mirrors of their own."""

import posixpath
import re
from pathlib import Path

from ..config import git_argument, is_remote
from ..errors import NightbenchError
from .git import Git, origin_of
from .mirror import Mirror


def pointers(root: Path) -> dict[str, str]:
    """Each submodule's path, and the commit that HEAD records for it."""
    entries = (
        entry.split(maxsplit=3) for entry in Git(root).ls_tree("HEAD", r=True, z=True).split("\0") if entry
    )
    return {path: sha for _, kind, sha, path in entries if kind == "commit"}


def check_out_submodules(root: Path, parent_url: str) -> None:
    listing = Git(root, check=False).config(file=".gitmodules", null=True, list=True)
    settings = {key: value for key, _, value in (entry.partition("\n") for entry in listing.split("\0"))}
    urls = {path: settings.get(f"{key[:-5]}.url") for key, path in settings.items() if key.endswith(".path")}
    for path, sha in pointers(root).items():
        if url := urls.get(path):  # Git, too, leaves a pointer with no URL as an empty folder.
            url = _absolute(git_argument(url), parent_url)
            if is_remote(parent_url) and not is_remote(url):
                raise NightbenchError(f"submodule {path} of a remote repo names the local path {url}")
            mirror = Mirror(url)
            try:
                mirror.require(sha)
            except NightbenchError as error:
                raise NightbenchError(f"submodule {path} at {sha}: {error}") from None
            mirror.check_out(sha, root / path)
            check_out_submodules(root / path, url)


def _absolute(url: str, parent_url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    if not is_remote(parent_url):
        # As in git, a clone's relative URLs start from where it was cloned.
        parent_url = origin_of(Path(parent_url)) or parent_url
    host, path = re.fullmatch(r"(\w+://[^/]*|[^/]+:|)(.*)", parent_url).groups()  # type: ignore[union-attr]
    return host + posixpath.normpath(posixpath.join(path, url))
