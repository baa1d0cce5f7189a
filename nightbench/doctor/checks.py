"""Runs all the checks, and has those of the config, the repos and the folders."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..config import Config
from ..config.tables import Repo
from ..devices import gpus
from ..errors import NightbenchError, UsageError
from ..local import home
from ..local.variables import NOTIFY_VARIABLE
from ..publish import commit, notify, published
from ..repos import lfs
from ..repos.checkout import local_tree, resolve
from ..repos.git import Git
from ..repos.interpreter import python_of
from ..repos.repository import Repository, open_repo
from ..repos.submodules import pointers
from ..repos.tree import benchmark_files, require_scripts
from ..store.store import Store
from ..words import counted
from . import benchmarks, cards, software
from .check import Check, release

log = logging.getLogger(__name__)

_OLDEST_GIT = (2, 30)
_LEAST_FREE_BYTES = 1 << 30


def refuse_at_once(config: Config) -> None:
    """The quick checks that `run` and `serve` make before they start Prefect."""
    python_of(config)
    gpus.allowed()
    notify.check_urls()
    Store(config.store_location).place.require_writable()


def diagnose(config: Config) -> Iterator[Check]:
    yield Check("ok", "config", str(config.file or "none, so the bundled kernels are measured"))
    if config.rerun.below > 2:
        yield Check(
            "note", "config", "rerun.below would rerun nearly every row", "give a ratio, such as 0.95"
        )
    no_torch = "install torch there, or set measure.python to an interpreter that has it"
    checks = (
        ("git", _git(), "install git"),
        ("repos", _repos(config), "correct that repo in nightbench.toml"),
        (
            "publish",
            _destination(config),
            "correct [publish] or git's settings, or switch that repo to another branch",
        ),
        ("folders", _folders(config), "set NIGHTBENCH_HOME or store.path to a folder that you can write to"),
        ("store", _bucket(config), "make the bucket, or correct store.path or the AWS_ variables"),
        ("notify", _notifications(), f"correct {NOTIFY_VARIABLE}"),
        ("GPU", cards.checks(), "see nvidia-smi and CUDA_VISIBLE_DEVICES"),
        ("worker", software.checks(config), no_torch),
        ("benchmarks", benchmarks.checks(config), "correct that repo, or its build, in nightbench.toml"),
    )
    failed = set[str]()
    for subject, findings, cure in checks:
        if subject == "benchmarks" and failed & {"git", "repos", "folders", "GPU", "worker", "CUDA"}:
            continue  # It would only fail for the same reason.
        log.info("checking %s", subject)
        try:
            for finding in findings:
                failed |= {finding.subject} if finding.level == "problem" else set()
                yield finding
        except (NightbenchError, OSError) as error:
            failed.add(subject)
            yield Check("problem", subject, str(error), cure)


def _git() -> Iterator[Check]:
    version = Git(home.folder("")).version()
    level, cure = ("problem", "install git 2.30 or later") if release(version) < _OLDEST_GIT else ("ok", None)
    yield Check(level, "git", version, cure)


def _repos(config: Config) -> Iterator[Check]:
    for name, repo in config.repos.items():
        source = open_repo(config.url_of(name))
        sha = resolve(config, name, None)
        yield Check("ok", f"repo {name}", f"{repo.ref} is {sha[:12]}")
        if local := local_tree(config, name):
            benchmark_files(name, repo, local, "in the working tree")
            require_scripts(name, repo, local, "in the working tree")
        if repo.benchmarks or repo.self_timed:
            yield from _committed_files(name, repo, source, sha, local)


def _committed_files(
    name: str, repo: Repo, source: Repository, sha: str, local: Path | None
) -> Iterator[Check]:
    """Look for the benchmarks and LFS files at the pinned commit, without fetching submodules or building."""
    with tempfile.TemporaryDirectory(dir=home.folder("work")) as folder:
        source.check_out(sha, root := Path(folder))
        lfs.fetch(root, source.url)
        if missing := lfs.missing_files(root):
            text = f"Git LFS does not give {', '.join(str(file.relative_to(root)) for file in missing[:5])}"
            cure = "install git-lfs, and see that `git lfs pull` works in a clone"
            yield Check("problem", f"repo {name}", text, cure)
        try:
            benchmark_files(name, repo, root, f"at {sha[:12]}", local)
            require_scripts(name, repo, root, f"at {sha[:12]}")
        except UsageError as error:
            cure = "commit the files, or correct that repo in nightbench.toml"
            if repo.build or pointers(root):
                yield Check("note", "repos", str(error), f"{cure}, unless a build or a submodule has them")
            else:
                yield Check("problem", "repos", str(error), cure)


def _destination(config: Config) -> Iterator[Check]:
    try:
        published.require_history(config, Store(config.store_location), [gpus.first_machine().device])
    except published.OtherHistory as error:
        yield Check("problem", "store", str(error), "bring the store back, or publish elsewhere")
    yield Check("ok", "publish", f"branch {config.publish.branch} of {commit.check_destination(config)}")


def _folders(config: Config) -> Iterator[Check]:
    for subject, folder in (("cache", home.folder("")), ("store", config.store_location)):
        if isinstance(folder, str):
            continue
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise NightbenchError(f"{folder} cannot be written to")
        free = shutil.disk_usage(existing).free
        level, cure = ("note", "free some space") if free < _LEAST_FREE_BYTES else ("ok", None)
        yield Check(level, subject, f"{folder}, {free / 2**30:.1f} GiB free", cure)


def _bucket(config: Config) -> Iterator[Check]:
    if isinstance(config.store_location, str):
        (store := Store(config.store_location)).place.require_writable()
        yield Check("ok", "store", str(store))


def _notifications() -> Iterator[Check]:
    if count := notify.check_urls():
        yield Check("ok", "notify", f"{NOTIFY_VARIABLE} has {counted(count, 'URL')}; nothing was sent")
