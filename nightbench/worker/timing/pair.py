"""Times two plain functions against each other, outside any benchmark."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from ...method import Method
from ...records import Role
from .. import tensors
from ..binding import InputCopy, copies_for
from ..process import refuse_interpreter
from .harness import Call, harness_for
from .interleaved import SampleSet, interleaved
from .sampler import ImplCalls


def time_functions(
    candidate: Callable[..., object],
    baseline: Callable[..., object],
    args: tuple[Any, ...],
    device: str,
    method: Method,
) -> SampleSet:
    refuse_interpreter()
    gpus = [tensor.device for tensor in tensors.tensors(args) if tensor.is_cuda]
    with torch.cuda.device(gpus[0]) if gpus else contextlib.nullcontext():
        harness, first = harness_for(device, method), InputCopy(args, 0)
        functions = {"candidate": candidate, "baseline": baseline}

        def call(role: str, at: InputCopy) -> Call:
            return Call(role, functools.partial(at.run, functools.partial(functions[role], *at.inputs)))

        # Compiling and autotuning happen here, untimed.
        for untimed in harness.steps([call(role, first) for role in functions]):
            untimed.run()
        size = tensors.size_bytes((args, first.result))
        copies = copies_for(size, 2 * size, device) if gpus else 1
        input_copies = [first, *(InputCopy(tensors.clone(args), 0) for _ in range(copies - 1))]
        impls = {role: ImplCalls(Role(role), [call(role, at) for at in input_copies]) for role in functions}
        return interleaved(impls, harness)[-1]
