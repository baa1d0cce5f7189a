"""The GPUs that the user's mask allows. They are found through NVML, which opens no CUDA context."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pynvml

from ..errors import NightbenchError, UsageError
from ..records import Machine

_NO_GPUS = ("", "-1")
_PCI_DEVICES, _NVIDIA = Path("/sys/bus/pci/devices"), "0x10de"


@dataclass(frozen=True)
class Gpu:
    index: int  # as CUDA counts: among the cards that we may open
    uuid: str
    model: str
    unusable: str | None = None  # why nothing can be measured on it, and the cure
    exclusive: bool = False  # It takes one process at a time.


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def installed() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        on_the_bus = any(file.read_text().strip() == _NVIDIA for file in _PCI_DEVICES.glob("*/vendor"))
        no_card = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND or (
            error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED and not on_the_bus
        )
        return [] if no_card else _none_usable(f"NVML cannot start: {error}")
    gpus: list[Gpu] = []
    count = _ask(pynvml.nvmlDeviceGetCount) or 0
    for index in range(count):
        handle = _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
        if handle is not None and (uuid := _ask(pynvml.nvmlDeviceGetUUID, handle)):
            gpus.append(_described(handle, len(gpus), uuid))
    return gpus if gpus or not count else _none_usable("no GPU answers NVML")


def _described(handle: Any, index: int, uuid: str) -> Gpu:
    mode, unusable = _ask(pynvml.nvmlDeviceGetComputeMode, handle), None
    mig_now, _pending = _ask(pynvml.nvmlDeviceGetMigMode, handle) or (None, None)
    if mig_now == pynvml.NVML_DEVICE_MIG_ENABLE:
        unusable = f"is in MIG mode, which is not supported; sudo nvidia-smi -i {uuid} -mig 0"
    elif mode == pynvml.NVML_COMPUTEMODE_PROHIBITED:
        unusable = f"is in compute mode PROHIBITED; sudo nvidia-smi -i {uuid} -c DEFAULT"
    # With MPS, its server is the card's one process, and all of ours are its clients.
    exclusive = mode == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS and not uses_mps()
    return Gpu(index, uuid, _ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU", unusable, exclusive)


def uses_mps() -> bool:
    """CUDA joins MPS whenever it finds the control daemon's pipe."""
    return os.path.exists(Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps", "control"))  # noqa: PTH110


def not_opened() -> int:
    """How many cards NVML counts that we may not open."""
    opened = len(installed())
    return (_ask(pynvml.nvmlDeviceGetCount) or 0) - opened


def why_one_process(machine: Machine) -> str | None:
    """Why the card cannot hold two of our processes at once, and the cure. None if it can."""
    if not (machine.device_uuid and any(g.exclusive and g.uuid == machine.device_uuid for g in installed())):
        return None
    cure = f"start MPS (nvidia-cuda-mps-control -d), or sudo nvidia-smi -i {machine.device_uuid} -c DEFAULT"
    return f"the GPU is in compute mode EXCLUSIVE_PROCESS, and takes one process at a time; {cure}"


def _none_usable(why: str) -> list[Gpu]:
    """Fail, or a GPU host whose driver broke would measure its CPU all night."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _NO_GPUS:
        return []
    raise NightbenchError(f"{why}; see nvidia-smi, or set CUDA_VISIBLE_DEVICES to nothing to measure the CPU")


def visible() -> list[Gpu]:
    """The GPUs inside CUDA_VISIBLE_DEVICES, which NVML itself ignores."""
    gpus, mask = installed(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return _masked(gpus, mask) if gpus and mask is not None else gpus


def allowed() -> list[Gpu]:
    """The visible, usable GPUs of the first one's model. History is compared within one model."""
    gpus = visible()
    usable = [gpu for gpu in gpus if not gpu.unusable]
    if gpus and not usable:
        raise NightbenchError(f"GPU {gpus[0].index} {gpus[0].unusable}")
    return [gpu for gpu in usable if gpu.model == usable[0].model]


def _masked(gpus: list[Gpu], mask: str) -> list[Gpu]:
    mixed = len({gpu.model for gpu in gpus}) > 1 and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    chosen: list[Gpu] = []
    for entry in (entry.strip() for entry in mask.split(",")):
        if entry.startswith("MIG-"):
            raise UsageError("CUDA_VISIBLE_DEVICES names a MIG instance, and only whole GPUs can be measured")
        if entry.isdecimal() and mixed:
            raise UsageError(
                f"CUDA_VISIBLE_DEVICES={mask} is ambiguous among GPUs of different models; "
                "use UUIDs, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            )
        by_uuid = entry.startswith("GPU-")
        named = [gpu for gpu in gpus if (gpu.uuid.startswith(entry) if by_uuid else entry == str(gpu.index))]
        if len(named) != 1:
            if not chosen and entry not in _NO_GPUS:
                raise UsageError(f"CUDA_VISIBLE_DEVICES={mask} names none of this machine's {len(gpus)} GPUs")
            break  # CUDA, too, ignores everything from the first invalid entry on.
        chosen += named
    return list(dict.fromkeys(chosen))


class Load(NamedTuple):
    processes: int
    utilisation: int
    memory_bytes: int


def load(gpu: Gpu) -> Load:
    handle = _ask(pynvml.nvmlDeviceGetHandleByUUID, gpu.uuid)
    rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
    if not gpu.exclusive:  # An MPS server stays on the card with nothing to do. Its clients are what counts.
        clients = _ask(pynvml.nvmlDeviceGetMPSComputeRunningProcesses, handle) or ()
        processes = [*clients, *(process for process in processes if not _is_mps_server(process.pid))]
    return Load(len(processes), rates.gpu if rates else 0, memory.used if memory else 0)


def _is_mps_server(pid: int) -> bool:
    return "nvidia-cuda-mps" in (_ask(pynvml.nvmlSystemGetProcessName, pid) or "")


def machine_of(gpu: Gpu) -> Machine:
    driver = _ask(pynvml.nvmlSystemGetDriverVersion)
    return Machine(
        device=gpu.model, device_uuid=gpu.uuid, device_index=gpu.index, driver=driver, cpu=_cpu_model()
    )


def first_machine() -> Machine:
    """The kind of device that a run here measures, without a lease."""
    if gpus := allowed():
        return Machine(device=gpus[0].model, device_uuid=gpus[0].uuid)
    return Machine(device=_cpu_model(), arch=platform.machine())


def _cpu_model() -> str:
    named = re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(named[1].split()) if named else f"{platform.machine()} CPU"
