"""Makes the trees to measure: a private, built copy of one commit, or a working tree."""

import contextlib
import logging
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from ..config import Config
from ..config.tables import Repo
from ..config.values import is_remote
from ..errors import NightbenchError, UsageError
from ..local import caches, home
from ..local.processes import ending, guarded
from ..local.secrets import plain_url, without_credentials
from ..records import Source
from . import environments, interpreter, lfs, provenance
from .git import Git, origin_of, retried, work_tree_of
from .overlays import Overlay
from .repository import open_repo
from .submodules import check_out_submodules, submodules
from .tree import Tree, stand_in

log = logging.getLogger(__name__)

_NO_OVERLAY = Overlay()


def resolve(config: Config, name: str, ref: str | None) -> str:
    return retried(lambda: resolve_once(config, name, ref))


def resolve_once(config: Config, name: str, ref: str | None) -> str:
    """Fetch, and give the commit that the ref names now."""
    repo = config.repos[name]
    with _in_repo(name):
        sha = open_repo(config.location(repo.url)).resolve(ref or repo.ref, repo.extra_refs)
    log.info("%s: %s is %s", name, ref or repo.ref, sha[:12])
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
    repo, url = config.repos[name], config.location(config.repos[name].url)
    with _in_repo(name):
        root = _root(config, repo, sha, earlier, overlay)
        with FileLock(root.with_suffix(".lock")):
            if not (ready := _is_ready(root)):
                root.with_suffix(".ready").unlink(missing_ok=True)
                shutil.rmtree(root, ignore_errors=True)
                open_repo(url).check_out(sha, root)
                check_out_submodules(root, url)
            for folder, its_url, _ in ((root, url, sha), *submodules(root, url)):
                open_repo(its_url)  # The checkout borrows its objects, so the cache must keep it.
                lfs.fetch(folder, its_url)  # Also in a ready checkout: a server may be back.
            if not ready:
                overlay.apply(root)
                if repo.build:
                    log.info("%s: building; the log is %s", name, root.with_suffix(".log"))
                    _build(config, repo, root, _tools(earlier))
                root.with_suffix(".ready").write_text(_state(root))
    tree = _tree(config, name, sha, root)
    if overlay.borrowed:
        tree.source.borrowed = list(overlay.paths)
    elif overlay.paths:
        tree.source.dirty = True
    return tree


def ready_tree(config: Config, name: str, ref: str | None, earlier: Sequence[Tree]) -> Tree | None:
    """What `check_out` would give, if it is there already. A remote is taken as it was last fetched."""
    repo = config.repos[name]
    sha = open_repo(config.location(repo.url)).resolve(ref or repo.ref, repo.extra_refs, fetch=False)
    root = _root(config, repo, sha, earlier, _NO_OVERLAY)
    return _tree(config, name, sha, root) if _is_ready(root) else None


def _tools(earlier: Sequence[Tree]) -> list[Tree]:
    """A build can import the compiler and baseline repos above it, so they are part of its toolchain."""
    return [tree for tree in earlier if not tree.benchmarks]


def _root(config: Config, repo: Repo, sha: str, earlier: Sequence[Tree], overlay: Overlay) -> Path:
    built_by = None
    if repo.build:
        python, tools = interpreter.python_of(config), [tree.key for tree in _tools(earlier)]
        built_by = repo.build, interpreter.toolchain(python), environments.shared_key(python), tools
    key = home.key(
        plain_url(config.location(repo.url)), sha, built_by, overlay.key if overlay.paths else None
    )
    return caches.entry("checkouts", key)


def _environment(root: Path) -> Path:
    return root.with_suffix(".env")


def _tree(config: Config, name: str, sha: str, root: Path) -> Tree:
    repo, url = config.repos[name], config.location(config.repos[name].url)
    source, local = provenance.of_repo(name, root, untracked_is_dirty=False), local_tree(config, repo)
    source.url = provenance.web_page(origin_of(local) if local else url)
    benchmarks = benchmark_files(name, repo, root, f"at {sha[:12]}", local)
    private = _environment(root) if repo.build and not environments.is_empty(_environment(root)) else None
    source.packages = environments.packages(private) if private else []
    missing = _lfs_missing(root, source)
    return Tree(root, source, _search_path(repo, root), benchmarks, root.name, missing, private)


def working_tree(config: Config, name: str, *, with_benchmarks: bool = True) -> Tree | None:
    """A local repo as it is now, unbuilt."""
    if not (root := local_tree(config, repo := config.repos[name])):
        return None
    source = provenance.of_repo(name, root, untracked_is_dirty=True)
    benchmarks = benchmark_files(name, repo, root, "in the working tree") if with_benchmarks else ()
    if repo.build:
        log.warning("%s: a working tree is used as it is, so run its build there yourself", name)
    return Tree(root, source, _search_path(repo, root), benchmarks, None, _lfs_missing(root, source))


def _lfs_missing(root: Path, source: Source) -> tuple[Path, ...]:
    folders = [root, *(root / entry.rpartition(" ")[0] for entry in source.submodules)]
    return tuple(file for folder in folders for file in lfs.missing_files(folder))


def warn_of_uncommitted_changes(config: Config, name: str) -> None:
    local = local_tree(config, config.repos[name])
    if local and Git(local, check=False).status(porcelain=True, untracked_files="no"):
        log.warning("%s: its working tree has uncommitted changes, which are not measured", name)


def local_tree(config: Config, repo: Repo) -> Path | None:
    """The working tree that the repo's URL names, if it names one."""
    root = Path(config.location(repo.url))
    return root if not is_remote(repo.url) and work_tree_of(root) == root else None


def _search_path(repo: Repo, root: Path) -> tuple[Path, ...]:
    return tuple(root / folder for folder in repo.pythonpath)


def benchmark_files(
    name: str, repo: Repo, root: Path, where: str, local: Path | None = None
) -> tuple[Path, ...]:
    for folder in repo.pythonpath:
        if not (root / folder).is_dir():
            log.warning("%s: pythonpath names %r, which is no folder %s", name, folder, where)
    for pattern in repo.benchmarks:
        if not _matches(root, pattern):
            uncommitted = local and _matches(local, pattern)
            hint = "; it does in the working tree, so commit those files" if uncommitted else ""
            raise UsageError(f"repo {name}: {pattern!r} matches no Python file {where}{hint}")
    for script in filter(None, (entry.script for entry in repo.self_timed.values())):
        if not (root / script).is_file():
            raise UsageError(f"repo {name}: there is no script {script!r} {where}")
    files = dict.fromkeys(file for pattern in repo.benchmarks for file in _matches(root, pattern))
    return (*files, *(stand_in(root, kernel) for kernel in repo.self_timed))


def _matches(root: Path, pattern: str) -> list[Path]:
    found = root.glob(f"{pattern}/*.py" if (root / pattern).is_dir() else pattern)
    return sorted(file for file in found if file.suffix == ".py" and file.name != "__init__.py")


def _state(root: Path) -> str:
    edits = Git(root).diff("HEAD", no_ext_diff=True, submodule="diff")
    return home.key(Git(root).rev_parse("HEAD"), edits, _environment(root).exists())


def _is_ready(root: Path) -> bool:
    """Whether the checkout was completed, and nothing has edited its tracked files since."""
    stamp = root.with_suffix(".ready")
    try:
        return stamp.read_text() == _state(root)
    except (FileNotFoundError, NightbenchError):
        return False


def _build(config: Config, repo: Repo, root: Path, tools: Sequence[Tree]) -> None:
    below = [tree.environment for tree in reversed(tools) if tree.environment]
    layers = _environment(root), interpreter.python_of(config), below
    environments.create(*layers)
    # Not for every build, since `pip show torch` would give the wrong folder.
    uses_uv = re.search(r"\buv\b", str(repo.build))
    pythonpath = [*_search_path(repo, root), *(path for tree in tools for path in tree.pythonpath)]
    env = interpreter.environment(config, pythonpath, str(_environment(root) / "bin/python"))
    log_file = root.with_suffix(".log")
    log_file.touch(0o600)  # It holds whatever the build prints.
    with (
        environments.shown_to_uv(*layers) if uses_uv else contextlib.nullcontext(),
        log_file.open("wb") as output,
        guarded(["sh", "-c", str(repo.build)], env=env, cwd=root, log=output) as build,
    ):
        try:
            code = build.wait(repo.build_timeout_s)
            failure = code and ending(code)
        except subprocess.TimeoutExpired:
            failure = f"was still running after {repo.build_timeout_s:g} s (build_timeout_s)"
    if failure:
        tail = "\n".join(log_file.read_text(errors="replace").splitlines()[-15:])
        raise NightbenchError(f"the build {failure}. The end of {log_file}:\n{without_credentials(tail)}")
