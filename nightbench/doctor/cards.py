"""Checks of the GPUs, through NVML alone."""

import os
from collections.abc import Iterator

from ..devices import gpus, leases
from .check import Check

_MPS_SHARE = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"


def checks() -> Iterator[Check]:
    visible = gpus.visible()
    usable = gpus.allowed() if any(not gpu.unusable for gpu in visible) else []
    for gpu in visible:
        subject = f"GPU {gpu.index}"
        if gpu.unusable:
            yield Check("note" if usable else "problem", subject, *f"it {gpu.unusable}".split("; "))
        elif gpu in usable:
            yield Check("ok", subject, f"{gpu.model}, {gpu.uuid}")
            if why := gpus.why_one_process(gpus.machine_of(gpu)):
                text, cure = why.split("; ")
                yield Check("problem", subject, f"{text}, so two commits cannot be compared on it", cure)
    if count := gpus.not_opened():
        text = f"NVML counts {count} more that this user may not open; indexes leave them out, as CUDA's do"
        yield Check("note", "GPU", text, "name cards by UUID, or get access to their /dev/nvidia* files")
    if usable:
        yield from _mps()
        with leases.lease_if_free(quiet=False) as machine:
            if not machine:
                yield Check("note", "GPU", "every allowed one is in use now", "wait for that command to end")
    elif gpus.installed() and not visible:
        yield Check("note", "GPU", "CUDA_VISIBLE_DEVICES hides them all, so the CPU is measured", "unset it")
    elif not visible:
        cure = "if there is one, install NVIDIA's driver; a container needs the 'utility' driver capability"
        yield Check("note", "GPU", "NVML finds none, so the CPU is measured", cure)


def _mps() -> Iterator[Check]:
    if not gpus.uses_mps():
        return
    if (share := os.environ.get(_MPS_SHARE, "100")) != "100":
        yield Check("problem", "MPS", f"workers get only {share}% of the card", f"unset {_MPS_SHARE}")
    else:
        yield Check("ok", "MPS", "workers are its clients")
