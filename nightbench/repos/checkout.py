"""Makes the trees to measure: a private, built copy of one commit, or a working tree."""

import contextlib
import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from ..config import Config
from ..config.values import is_remote
from ..errors import NightbenchError, UsageError
from ..local import caches, home
from ..local.secrets import plain_url
from ..records import Source
from . import environments, lfs, provenance
from .build import build, built_by, environment_of
from .git import Git, origin_of, retried, work_tree_of
from .overlays import Overlay
from .repository import UnknownRef, open_repo
from .submodules import check_out_submodules, submodules
from .tree import Tree, benchmark_files, require_scripts, search_path

log = logging.getLogger(__name__)

_NO_OVERLAY = Overlay()
_WHOLE_SHA = re.compile("[0-9a-f]{40,64}")


def resolve(config: Config, name: str, ref: str | None, *, quiet: bool = False) -> str:
    return retried(lambda: resolve_once(config, name, ref, quiet=quiet))


def resolve_once(config: Config, name: str, ref: str | None, *, quiet: bool = False) -> str:
    """Fetch, and give the commit that the ref names now."""
    repo, ref = config.repos[name], ref or config.repos[name].ref
    with _in_repo(name):
        try:
            sha = open_repo(config.url_of(name)).resolve(ref, repo.extra_refs)
        except UnknownRef as error:
            # A branch of the config may have been deleted, and a host may lack a fleet's commit.
            was_typed = ref != repo.ref and not _WHOLE_SHA.fullmatch(ref)
            raise (UsageError if was_typed else UnknownRef)(str(error)) from None
    if not (quiet or sha.startswith(ref)):
        log.info("%s: %s is %s", name, ref, sha[:12])
    return sha


@contextlib.contextmanager
def _in_repo(name: str) -> Iterator[None]:
    try:
        yield
    except NightbenchError as error:
        raise type(error)(f"repo {name}: {error}") from None


def check_out(config: Config, name: str, ref: str | None, earlier: Sequence[Tree]) -> Tree:
    """The tree at the commit that the ref names now. `earlier` are the repos listed before it."""
    return check_out_commit(config, name, resolve(config, name, ref), earlier)


def check_out_commit(
    config: Config, name: str, sha: str, earlier: Sequence[Tree], overlay: Overlay = _NO_OVERLAY
) -> Tree:
    """The tree at a commit that `resolve` gave."""
    url = config.url_of(name)
    with _in_repo(name):
        root = _root(config, name, sha, earlier, overlay)
        with FileLock(root.with_suffix(".lock")):
            if not (ready := _is_ready(root)):
                _warn_of_edits(name, root)
                root.with_suffix(".ready").unlink(missing_ok=True)
                shutil.rmtree(root, ignore_errors=True)
                open_repo(url).check_out(sha, root)
                check_out_submodules(root, url)
            for folder, its_url, _ in ((root, url, sha), *submodules(root, url)):
                open_repo(its_url)  # The checkout borrows its objects, so the cache must keep it.
                lfs.fetch(folder, its_url)  # Also in a ready checkout: a server may be back.
            if not ready:
                overlay.apply(root)
                build(config, name, root, earlier)
                root.with_suffix(".ready").write_text(_state(root))
    tree = _tree(config, name, sha, root)
    if overlay.borrowed:
        tree.source.borrowed = list(overlay.paths)
    elif overlay.paths:
        tree.source.dirty = True
    return tree


def _root(config: Config, name: str, sha: str, earlier: Sequence[Tree], overlay: Overlay) -> Path:
    url, edits = plain_url(config.url_of(name)), overlay.key if overlay.paths else None
    return caches.entry("checkouts", home.key(url, sha, built_by(config, name, earlier), edits))


def _tree(config: Config, name: str, sha: str, root: Path) -> Tree:
    repo, local = config.repos[name], local_tree(config, name)
    source = provenance.of_repo(name, root, untracked_is_dirty=False)
    source.url = provenance.web_page(origin_of(local) if local else config.url_of(name))
    benchmarks = benchmark_files(name, repo, root, f"at {sha[:12]}", local)
    private = environment_of(root) if repo.build and not environments.is_empty(environment_of(root)) else None
    source.packages = environments.packages(private) if private else []
    missing = _lfs_missing(root, source)
    return Tree(root, source, search_path(repo, root), benchmarks, root.name, missing, private)


def working_tree(config: Config, name: str, *, with_benchmarks: bool = True) -> Tree | None:
    """A local repo as it is now, unbuilt."""
    if not (root := local_tree(config, name)):
        return None
    repo, source = config.repos[name], provenance.of_repo(name, root, untracked_is_dirty=True)
    benchmarks: tuple[Path, ...] = ()
    if with_benchmarks:
        benchmarks = benchmark_files(name, repo, root, "in the working tree")
        require_scripts(name, repo, root, "in the working tree")
    if repo.build:
        log.warning("%s: a working tree is used as it is, so run its build there yourself", name)
    return Tree(root, source, search_path(repo, root), benchmarks, None, _lfs_missing(root, source))


def _lfs_missing(root: Path, source: Source) -> tuple[Path, ...]:
    folders = [root, *(root / entry.rpartition(" ")[0] for entry in source.submodules)]
    return tuple(file for folder in folders for file in lfs.missing_files(folder))


def warn_of_uncommitted_changes(config: Config, name: str) -> None:
    local = local_tree(config, name)
    if local and Git(local, check=False).status(porcelain=True, untracked_files="no"):
        log.warning("%s: its working tree has uncommitted changes, which are not measured", name)


def local_tree(config: Config, name: str) -> Path | None:
    """The working tree that the repo's URL names, if it names one."""
    url = config.url_of(name)
    return Path(url) if not is_remote(url) and work_tree_of(Path(url)) == Path(url) else None


def _state(root: Path) -> str:
    edits = Git(root).diff("HEAD", no_ext_diff=True, submodule="diff")
    return home.key(Git(root).rev_parse("HEAD"), edits, environment_of(root).exists())


def _warn_of_edits(name: str, root: Path) -> None:
    """A benchmark that writes to a tracked file would cost a build every time, unnoticed."""
    was_ready = root.with_suffix(".ready").exists() and (root / ".git").exists()
    if was_ready and (edited := Git(root, check=False).diff("HEAD", name_only=True).splitlines()):
        log.warning("%s: checking out again, since these files were edited: %s", name, ", ".join(edited[:5]))


def _is_ready(root: Path) -> bool:
    """Whether the checkout was completed, and nothing has edited its tracked files since."""
    stamp = root.with_suffix(".ready")
    try:
        return stamp.read_text() == _state(root)
    except (FileNotFoundError, NightbenchError):
        return False
