"""Two plain functions in a contest, outside any benchmark."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from ...method import Method
from ...records import Role
from .. import tensors
from ..binding import Placement, copies_for
from ..process import refuse_interpreter
from .call import Call
from .interleaved import Take, interleaved
from .rig import rig_for
from .sampler import Entrant


def time_functions(
    candidate: Callable[..., object],
    baseline: Callable[..., object],
    args: tuple[Any, ...],
    device: str,
    method: Method,
) -> Take:
    refuse_interpreter()
    gpus = [tensor.device for tensor in tensors.tensors(args) if tensor.is_cuda]
    with torch.cuda.device(gpus[0]) if gpus else contextlib.nullcontext():
        rig, first = rig_for(device, method), Placement(args, 0)
        functions = {"candidate": candidate, "baseline": baseline}

        def call(role: str, at: Placement) -> Call:
            return Call(role, functools.partial(at.run, functools.partial(functions[role], *at.inputs)))

        # Compiling and autotuning happen here, unwatched.
        for untimed in rig.steps([call(role, first) for role in functions]):
            untimed.run()
        copies = copies_for(2 * tensors.size_bytes((args, first.result)), device) if gpus else 1
        placements = [first, *(Placement(tensors.clone(args), 0) for _ in range(copies - 1))]
        return interleaved(
            {role: Entrant(Role(role), [call(role, at) for at in placements]) for role in functions}, rig
        )[-1]
