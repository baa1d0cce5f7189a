"""The checks behind `nightbench doctor`."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import Config, Repo
from ..devices import gpus, leases
from ..errors import NightbenchError, UsageError
from ..local import home
from ..local.secrets import NOTIFY_VARIABLE
from ..method import Method
from ..publish import commit, notify
from ..records import Machine
from ..repos.checkout import benchmark_files, local_tree, resolve
from ..repos.git import Git
from ..repos.interpreter import python_of
from ..repos.mirror import Mirror
from ..repos.submodules import pointers
from ..runner.worker import STARTUP_S, Worker
from ..runner.workspace import Workspace
from ..store.store import Store

log = logging.getLogger(__name__)

_OLDEST_GIT, _OLDEST_TORCH = (2, 30), (2, 8)
_LEAST_FREE_BYTES = 1 << 30


@dataclass(frozen=True)
class Check:
    level: str  # "ok", "note" or "problem"
    subject: str
    text: str
    cure: str | None = None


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
        ("publish", _destination(config), "correct [publish], or switch that repo to another branch"),
        ("folders", _folders(config), "set NIGHTBENCH_HOME or store.path to a folder that you can write to"),
        ("notify", _notifications(), f"correct {NOTIFY_VARIABLE}"),
        ("GPU", _gpus(), "correct or unset CUDA_VISIBLE_DEVICES"),
        ("worker", _software(config), no_torch),
    )
    for subject, findings, cure in checks:
        log.info("checking %s", subject)
        try:
            yield from findings
        except (NightbenchError, OSError) as error:
            yield Check("problem", subject, str(error), cure)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _git() -> Iterator[Check]:
    version = Git(home.folder("")).version()
    level, cure = (
        ("problem", "install git 2.30 or later") if _release(version) < _OLDEST_GIT else ("ok", None)
    )
    yield Check(level, "git", version, cure)


def _repos(config: Config) -> Iterator[Check]:
    for name, repo in config.repos.items():
        mirror = Mirror(config.location(repo.url))
        sha = resolve(config, name, None)
        yield Check("ok", f"repo {name}", f"{repo.ref} is {sha[:12]}")
        if local := local_tree(config, repo):
            benchmark_files(name, repo, local, "in the working tree")
        if repo.benchmarks or repo.self_timed:
            yield from _committed_files(name, repo, mirror, sha, local)


def _committed_files(name: str, repo: Repo, mirror: Mirror, sha: str, local: Path | None) -> Iterator[Check]:
    """Look for the benchmarks at the pinned commit, without fetching submodules or building."""
    with tempfile.TemporaryDirectory(dir=home.folder("work")) as folder:
        mirror.check_out(sha, root := Path(folder))
        try:
            benchmark_files(name, repo, root, f"at {sha[:12]}", local)
        except UsageError as error:
            cure = "commit the files, or correct that repo in nightbench.toml"
            if repo.build or pointers(root):
                yield Check("note", "repos", str(error), f"{cure}, unless a build or a submodule has them")
            else:
                yield Check("problem", "repos", str(error), cure)


def _destination(config: Config) -> Iterator[Check]:
    yield Check("ok", "publish", f"branch {config.publish.branch} of {commit.check_destination(config)}")


def _folders(config: Config) -> Iterator[Check]:
    for subject, folder in (("cache", home.folder("")), ("store", config.store_location)):
        if isinstance(folder, str):
            (store := Store(folder)).place.require_writable()
            yield Check("ok", subject, str(store))
            continue
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise NightbenchError(f"{folder} cannot be written to")
        free = shutil.disk_usage(existing).free
        level, cure = ("note", "free some space") if free < _LEAST_FREE_BYTES else ("ok", None)
        yield Check(level, subject, f"{folder}, {free / 2**30:.1f} GiB free", cure)


def _notifications() -> Iterator[Check]:
    if count := notify.check_urls():
        yield Check("ok", "notify", f"{NOTIFY_VARIABLE} has {count} URL{'s' * (count > 1)}; nothing was sent")


def _gpus() -> Iterator[Check]:
    allowed = gpus.allowed()
    for gpu in allowed:
        yield Check("ok", f"GPU {gpu.index}", f"{gpu.model}, {gpu.uuid}")
    if not allowed and gpus.installed():
        yield Check("note", "GPU", "CUDA_VISIBLE_DEVICES hides them all, so the CPU is measured", "unset it")
    elif not allowed:
        cure = "if there is one, install NVIDIA's driver; a container needs the 'utility' driver capability"
        yield Check("note", "GPU", "NVML finds none, so the CPU is measured", cure)


def _software(config: Config) -> Iterator[Check]:
    workspace = Workspace(config, [], Method())
    with Worker(workspace, Machine(device="")).opened() as worker:
        yield Check("ok", "worker", f"{workspace.python}, Python {worker.machine.python}")
        found = worker.ask("probe", STARTUP_S, gpu=False)
    yield from _packages(found)
    if not gpus.allowed():
        return
    with leases.lease(config.measure.wait_s) as machine:
        try:
            with Worker(workspace, machine).opened() as worker:
                yield from _card(worker.ask("probe", STARTUP_S, gpu=True))
        except NightbenchError as error:
            built = f"is built for CUDA {found['torch_cuda']}" if found["torch_cuda"] else "has no CUDA"
            cure = f"torch {built} and the driver is {machine.driver}: install a CUDA build that it supports"
            yield Check("problem", "CUDA", str(error), cure)


def _packages(found: dict[str, Any]) -> Iterator[Check]:
    if _release(found["torch"]) < _OLDEST_TORCH:
        yield Check("problem", "torch", found["torch"], "install torch 2.8 or later")
    else:
        yield Check("ok", "torch", found["torch"])
    triton, wanted = found.get("triton"), found["triton_wanted"]
    if triton is None:
        yield Check(
            "note", "triton", f"Triton kernels are skipped: {found['triton_error']}", "pip install triton"
        )
    elif wanted and _release(triton) != _release(wanted):
        text = f"{triton}, but torch.compile is built for {wanted}"
        yield Check("note", "triton", text, f"pip install triton=={wanted}, unless that is deliberate")
    else:
        yield Check("ok", "triton", triton)
    if found["interpreter"]:
        yield Check(
            "problem", "triton", "its interpreter is on, and is never timed", "unset TRITON_INTERPRET"
        )
    if found["launch_blocking"]:
        yield Check("note", "CUDA", "launches block, which inflates host times", "unset CUDA_LAUNCH_BLOCKING")


def _card(found: dict[str, Any]) -> Iterator[Check]:
    if found["cupti_error"]:
        yield Check("note", "CUPTI", found["cupti_error"], "stop other profilers, such as nsys or ncu")
    else:
        yield Check("ok", "CUPTI", "records kernels")
    if not found["nvml"]:
        yield Check(
            "note", "NVML", "the worker cannot watch clocks or neighbours", "pip install nvidia-ml-py"
        )
    if found["neighbours"]:
        cure = "stop them, or choose another GPU with CUDA_VISIBLE_DEVICES"
        yield Check("note", "GPU", "other processes use it, so rows will be labelled disturbed", cure)
    if "triton_error" in found:
        yield Check("problem", "triton", found["triton_error"], "install a C compiler and Python's headers")
