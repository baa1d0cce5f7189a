"""Two plain functions in a contest, outside any benchmark."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from ..errors import UsageError
from ..method import Method
from . import tensors
from .binding import Placement, copies_for
from .call import Call
from .contest import Take, contest
from .rig import rig_for
from .sampler import Entrant


def time_functions(
    candidate: Callable[..., object],
    baseline: Callable[..., object],
    args: tuple[Any, ...],
    device: str,
    method: Method,
) -> Take:
    if os.environ.get("TRITON_INTERPRET") == "1":
        raise UsageError("TRITON_INTERPRET is set, and the interpreter's times mean nothing")
    gpus = [tensor.device for tensor in tensors.tensors(args) if tensor.is_cuda]
    with torch.cuda.device(gpus[0]) if gpus else contextlib.nullcontext():
        first = Placement(args, 0)
        baseline(*args)  # Compiling and autotuning happen here, unwatched.
        first.result = candidate(*args)
        copies = copies_for(2 * tensors.size_bytes((args, first.result)), device) if gpus else 1
        placements = [first, *(Placement(tensors.clone(args), 0) for _ in range(copies - 1))]
        entrants = {
            role: Entrant(role, [Call(role, functools.partial(_run, function, at)) for at in placements])
            for role, function in (("candidate", candidate), ("baseline", baseline))
        }
        return contest(entrants, rig_for(device, method))[-1]


def _run(function: Callable[..., object], placement: Placement) -> None:
    placement.result = None
    placement.result = function(*placement.inputs)
