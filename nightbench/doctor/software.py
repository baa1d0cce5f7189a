"""Checks of the worker's interpreter: torch, Triton, and whether they can use the card."""

from collections.abc import Iterator
from typing import Any

from ..config import Config
from ..devices import gpus, leases
from ..errors import NightbenchError
from ..kernels._releases import why_portable
from ..method import Method
from ..records import Machine
from ..runner.worker import STARTUP_S, Worker
from ..runner.workspace import Workspace
from .check import Check, release

_OLDEST_TORCH = (2, 8)
_OLDEST_DRIVER = {12: 525, 13: 580}  # by CUDA's major release


def checks(config: Config) -> Iterator[Check]:
    workspace = Workspace(config, [], Method())
    with Worker(workspace, Machine(device="")).opened() as worker:
        yield Check("ok", "worker", f"{workspace.python}, Python {worker.machine.python}")
        found = worker.ask("probe", STARTUP_S, gpu=False)
    yield from _packages(found)
    if not any(not gpu.unusable for gpu in gpus.visible()):
        return
    with leases.lease(config.measure.wait_s) as machine:
        try:
            with Worker(workspace, machine).opened() as worker:
                yield from _card(worker.ask("probe", STARTUP_S, gpu=True))
                yield from _bundled_kernels(worker.machine.arch, found.get("triton"))
        except NightbenchError as error:
            yield Check("problem", "CUDA", str(error), _cure_for_cuda(found["torch_cuda"], machine.driver))


def _packages(found: dict[str, Any]) -> Iterator[Check]:
    if release(found["torch"]) < _OLDEST_TORCH:
        yield Check("problem", "torch", found["torch"], "install torch 2.8 or later")
    else:
        yield Check("ok", "torch", found["torch"])
    triton, wanted = found.get("triton"), found["triton_wanted"]
    if triton is None:
        yield Check(
            "note", "triton", f"Triton kernels are skipped: {found['triton_error']}", "pip install triton"
        )
    elif wanted and release(triton) != release(wanted):
        text = f"{triton}, but torch.compile is built for triton{wanted}"
        yield Check("note", "triton", text, f"pip install 'triton{wanted}', unless that is deliberate")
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


def _bundled_kernels(arch: str | None, triton: str | None) -> Iterator[Check]:
    if not (arch and triton):
        return
    if why := why_portable(int(arch.removeprefix("sm_")), triton):
        cure = "none is needed, unless you expect the published ratios"
        yield Check("note", "bundled kernels", f"the slower, portable ones stand in, since {why}", cure)
    else:
        yield Check("ok", "bundled kernels", "the Gluon ones run")


def _cure_for_cuda(torch_cuda: str | None, driver: str | None) -> str:
    if not torch_cuda:
        return "torch has no CUDA: install a CUDA build"
    oldest = _OLDEST_DRIVER.get(release(torch_cuda)[0], 0)
    if driver and release(driver)[0] < oldest:
        need = f"torch's CUDA {torch_cuda} needs driver {oldest} or later, and this one is {driver}"
        return f"{need}: update it, or install a torch for an older CUDA"
    return (
        f"torch is built for CUDA {torch_cuda} and the driver is {driver}: install a build that it supports"
    )
