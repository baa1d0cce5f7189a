"""Divides the host's cores between its GPUs."""

import os
from collections import defaultdict
from pathlib import Path

from ..records import Machine
from .gpus import installed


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
