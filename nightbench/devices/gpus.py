"""The GPUs that the user's mask allows, and leases on them. NVML never opens CUDA."""

import contextlib
import logging
import os
import platform
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pynvml
from filelock import FileLock, Timeout

from ..errors import NightbenchError, UsageError
from ..records import Machine

log = logging.getLogger(__name__)

# Shared by every user and every NIGHTBENCH_HOME of the machine.
LEASE_FOLDER = Path("/tmp")
_POLL_S = 0.2
_NO_GPUS = ("", "-1")
_PCI_DEVICES, _NVIDIA = Path("/sys/bus/pci/devices"), "0x10de"


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    model: str


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def installed() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        no_card = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND or (
            error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED and not _card_on_the_bus()
        )
        return [] if no_card else _none_usable(f"NVML cannot start: {error}")
    gpus, count = [], _ask(pynvml.nvmlDeviceGetCount) or 0
    for index in range(count):
        handle = _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
        if handle is not None and (uuid := _ask(pynvml.nvmlDeviceGetUUID, handle)):
            gpus.append(Gpu(index, uuid, _ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU"))
    return gpus if gpus or not count else _none_usable("no GPU answers NVML")


def _card_on_the_bus() -> bool:
    return any(vendor.read_text().strip() == _NVIDIA for vendor in _PCI_DEVICES.glob("*/vendor"))


def _none_usable(why: str) -> list[Gpu]:
    """A GPU host must not pass a night measuring its CPU, as it would after a driver update."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _NO_GPUS:
        return []
    raise NightbenchError(f"{why}; see nvidia-smi, or set CUDA_VISIBLE_DEVICES to nothing to measure the CPU")


def allowed() -> list[Gpu]:
    """The GPUs inside CUDA_VISIBLE_DEVICES, which NVML itself ignores, of the first one's model.

    A run keeps to one model, since history is compared within one.
    """
    gpus, mask = installed(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpus and mask is not None:
        gpus = _masked(gpus, mask)
    return [gpu for gpu in gpus if gpu.model == gpus[0].model]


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
        named = [
            g
            for g in gpus
            if entry == str(g.index) or (entry.startswith("GPU-") and g.uuid.startswith(entry))
        ]
        if len(named) != 1:
            if not chosen and entry not in _NO_GPUS:
                raise UsageError(f"CUDA_VISIBLE_DEVICES={mask} names none of this machine's {len(gpus)} GPUs")
            break  # CUDA, too, ignores everything from the first invalid entry on.
        chosen += named
    return list(dict.fromkeys(chosen))


class _Load(NamedTuple):
    processes: int
    utilisation: int
    memory_bytes: int


def _load(gpu: Gpu) -> _Load:
    handle = _ask(pynvml.nvmlDeviceGetHandleByUUID, gpu.uuid)
    rates, memory = (
        _ask(pynvml.nvmlDeviceGetUtilizationRates, handle),
        _ask(pynvml.nvmlDeviceGetMemoryInfo, handle),
    )
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
    return _Load(len(processes), rates.gpu if rates else 0, memory.used if memory else 0)


def first_machine() -> Machine:
    """The kind of device that a run here measures, without a lease."""
    if gpus := allowed():
        return Machine(device=gpus[0].model, device_uuid=gpus[0].uuid)
    return Machine(device=_cpu_model(), arch=platform.machine())


@contextlib.contextmanager
def lease(wait_s: float, *, quiet: bool = False) -> Iterator[Machine]:
    """Hold the least used allowed GPU, or the CPU if there is none. The OS frees the lock if we die.

    With `quiet`, other programs' processes are waited for too. If they stay, the rows will be labelled.
    """
    if not allowed():
        yield first_machine()
        return
    deadline, announced = time.monotonic() + wait_s, False
    while True:
        late = time.monotonic() >= deadline
        with lease_if_free(quiet=quiet and not late) as machine:
            if machine:
                yield machine
                return
        if late:
            raise NightbenchError(f"another nightbench held every allowed GPU for {wait_s:g} s (wait_s)")
        if not announced:
            announced = True
            log.info("every allowed GPU is busy; waiting up to %g s", wait_s)
        time.sleep(_POLL_S)


@contextlib.contextmanager
def lease_if_free(*, quiet: bool = True) -> Iterator[Machine | None]:
    for load, gpu in sorted(((_load(gpu), gpu) for gpu in allowed()), key=lambda pair: pair[0]):
        if quiet and load.processes:
            break
        lock = FileLock(LEASE_FOLDER / f"nightbench-{gpu.uuid}.lock", mode=0o666)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            continue
        with held:
            driver = _ask(pynvml.nvmlSystemGetDriverVersion)
            yield Machine(
                device=gpu.model,
                device_uuid=gpu.uuid,
                device_index=gpu.index,
                driver=driver,
                cpu=_cpu_model(),
            )
        return
    yield None


def one_is_free() -> bool:
    with lease_if_free() as machine:
        return bool(machine) or not allowed()


def cores_of(machine: Machine) -> list[int]:
    """A card's share of the host's cores, so that nothing compiles on cores that are timing another card."""
    siblings: dict[str, list[int]] = defaultdict(list)
    for core in sorted(os.sched_getaffinity(0)):
        topology = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        siblings[topology.read_text() if topology.exists() else str(core)].append(core)
    groups, uuids = list(siblings.values()), [gpu.uuid for gpu in installed()]
    if machine.device_uuid in uuids and (share := len(groups) // len(uuids)):
        groups = groups[share * uuids.index(machine.device_uuid) :][:share]
    return [core for group in groups for core in group]


def _cpu_model() -> str:
    named = re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(named[1].split()) if named else f"{platform.machine()} CPU"
