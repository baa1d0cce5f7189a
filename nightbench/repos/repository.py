"""Where a repo's commits are read: in the user's own clone, or in a cached mirror of a remote one."""

import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from ..config.values import is_remote
from ..errors import NightbenchError, suggestion
from ..local import caches, home
from ..local.secrets import plain_url
from .git import Git, OtherHash, fetch_missing_files, other_format, retried, settings_of, transfer

_BRANCHES_AND_TAGS = ("refs/heads/*", "refs/tags/*")
_HEAD = "refs/nightbench/remote/HEAD"


class UnknownRef(NightbenchError):
    pass


def open_repo(url: str) -> "Repository":
    if is_remote(url) or Path(url).is_file():  # A file is a bundle.
        return Mirror(url)
    if not Path(url).exists():
        raise NightbenchError(f"there is no folder {url}")
    try:
        if not Git(Path(url)).rev_parse(show_prefix=True):
            return Repository(Path(url), url)
    except NightbenchError as error:
        raise NightbenchError(f"cannot read {url}: {error}") from None
    raise NightbenchError(f"{url} is a folder inside a repo; give the repo's own folder")


class Repository:
    """A repo on this machine. Its refs, index and files are only read."""

    def __init__(self, path: Path, url: str) -> None:
        self.path, self.url, self.shown = path, url, plain_url(url)

    def resolve(self, ref: str, extra_refs: Sequence[str] = ()) -> str:
        """The commit that `ref` names. It will be run, so a branch, tag, HEAD or extra ref must reach it."""
        git, name = Git(self.path), re.split(r"[~^]", ref)[0]
        if len({self._commit(f"refs/{kind}/{name}") for kind in ("heads", "tags")} - {""}) > 1:
            raise NightbenchError(
                f"{ref!r} is both a branch and a tag; say refs/heads/{ref} or refs/tags/{ref}"
            )
        if not (sha := self._commit(ref)):
            if re.fullmatch(r"~\d+", ref.removeprefix(name)) and (tip := self._commit(name)):
                count = int(git.rev_list(tip, "--", count=True, first_parent=True)) - 1
                raise UnknownRef(
                    f"{ref!r} is before the history of {self.shown}, which ends at {name}~{count}"
                )
            names = git.for_each_ref("refs/heads", "refs/tags", "refs/remotes", format="%(refname:short)")
            hint = suggestion(ref, names.split(), "branches and tags")
            raise UnknownRef(f"no branch, tag or commit {ref!r} in {self.shown}; {hint}")
        trusted = [
            "--branches",
            "--tags",
            *self._tracking_branches(),
            *(f"--glob={_glob(p)}" for p in extra_refs),
        ]
        if git.rev_list(sha, "--not", *trusted, self._commit("HEAD") or None, "--", max_count=1):
            raise NightbenchError(
                f"{ref!r} is on no branch or tag of {self.shown}; "
                "it was force-pushed away, or its ref needs listing in extra_refs"
            )
        return sha

    def require(self, sha: str) -> None:
        """Have a submodule's commit. Its parent repo vouches for it."""
        if not self._commit(sha):
            raise NightbenchError(f"{self.shown} does not have that commit")

    def check_out(self, sha: str, folder: Path) -> None:
        """Into a new repo that borrows this one's objects, and has its tags for `git describe`."""
        fetch_missing_files(self.path, sha)
        common, hashes = Git(self.path).rev_parse(git_common_dir=True, show_object_format=True).splitlines()
        Git(self.path).init(folder, object_format=hashes)
        (folder / ".git/objects/info/alternates").write_bytes(bytes(self.path / common / "objects") + b"\n")
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(self.path / common / "shallow", folder / ".git/shallow")
        tags = Git(self.path).for_each_ref("refs/tags", merged=sha, format="create %(refname) %(objectname)")
        Git(folder).update_ref(stdin=True, istream=tags and f"{tags}\n")
        Git(folder, guard=True).checkout(sha, quiet=True, detach=True, env={"GIT_LFS_SKIP_SMUDGE": "1"})

    def _commit(self, revision: str) -> str:
        # In two steps, since a suffix would become part of a search such as ":/fix".
        git = Git(self.path, check=False)
        found = git.rev_parse("--end-of-options", revision, verify=True)
        return git.rev_parse(f"{found}^{{commit}}", verify=True) if found.isalnum() else ""

    def _tracking_branches(self) -> list[str]:
        """Options of rev-list for the remotes' branches, but not pull requests fetched beside them."""
        specs = (
            spec.lstrip("+").partition(":") for _, spec in settings_of(self.path, r"^remote\..*\.fetch$")
        )
        others = [f"--exclude={to}" for of, _, to in specs if to and not of.startswith("refs/heads/")]
        remotes = Git(self.path).remote().split()
        return [option for remote in remotes for option in (*others, f"--glob=refs/remotes/{remote}/*")]


def _glob(pattern: str) -> str:
    """rev-list would take a name without a wildcard for a folder."""
    return pattern if "*" in pattern else f"{pattern[:-1]}[{pattern[-1]}]"


class Mirror(Repository):
    """The URL is given to each fetch and never saved, since it may hold a token."""

    def __init__(self, url: str) -> None:
        super().__init__(caches.entry("mirrors", home.key(plain_url(url))).with_suffix(".git"), url)

    def resolve(self, ref: str, extra_refs: Sequence[str] = ()) -> str:
        with self._locked():
            # HEAD may be detached, as in CI. It is fetched as a pattern, since it may also be unborn.
            self._fetch(f"+HEAD*:{_HEAD}*", *(f"+{p}:{p}" for p in (*_BRANCHES_AND_TAGS, *extra_refs)))
            Git(self.path).symbolic_ref("HEAD", _HEAD)
            # As in a clone of it, where origin/main is the remote's main.
            return super().resolve(ref if self._commit(ref) else ref.removeprefix("origin/"), extra_refs)

    def require(self, sha: str) -> None:
        with self._locked():
            if not self._commit(sha):
                retried(lambda: self._fetch(*(f"+{pattern}:{pattern}" for pattern in _BRANCHES_AND_TAGS)))
            if not self._commit(sha):
                retried(lambda: self._fetch(f"{sha}:refs/nightbench/{sha}"))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with FileLock(self.path.with_suffix(".lock")):
            for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):  # of a killed git
                stale.unlink(missing_ok=True)
            Git(self.path.parent).init(self.path.name, bare=True)
            yield

    def _fetch(self, *refspecs: str) -> None:
        options = {"prune": True, "no_tags": True, "update_shallow": True, "no_write_fetch_head": True}
        try:
            try:
                transfer(self.path, "fetch", self.url, *refspecs, **options)
            except OtherHash:
                hashes = other_format(self.path)
                shutil.rmtree(self.path)
                Git(self.path.parent).init(self.path.name, bare=True, object_format=hashes)
                transfer(self.path, "fetch", self.url, *refspecs, **options)
        except NightbenchError as error:
            raise type(error)(f"cannot fetch {self.shown}: {error}") from None
