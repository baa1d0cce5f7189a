"""Turns an implementation and a copy of the inputs into a call, forward or backward."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..definition import Implementation, Params, named_params
from . import tensors
from .timing.harness import Call


def as_arguments(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def applied(function: Callable[..., Any], arguments: tuple[Any, ...], params: Params) -> Callable[[], Any]:
    return functools.partial(function, *arguments, **named_params(function, params, len(arguments)))


class InputCopy:
    """One copy of a row's inputs, with a place in memory for what is computed from them."""

    def __init__(self, inputs: tuple[Any, ...], seed: int, row_device: str | None = None) -> None:
        self.inputs, self.seed, self._row_device = inputs, seed, row_device
        self.result: Any = None
        self._tensors = [tensors.tensors(value) for value in inputs]  # A module may cache more later.
        self._gradients: dict[object, tuple[torch.Tensor, torch.Tensor]] = {}

    def run(self, function: Callable[[], Any]) -> None:
        # The last result is freed just before the next is allocated, which so takes the same block.
        self.result = None
        self.result = function()

    def changed_from(self, originals: tuple[Any, ...], ignoring: Any) -> list[int]:
        """Positions of the inputs that differ from `originals`, other than in the tensors of `ignoring`."""
        ignored = tensors.addresses(ignoring)
        return [
            position
            for position, (used, original) in enumerate(zip(self._tensors, originals, strict=True))
            for after, before in zip(used, tensors.tensors(original), strict=True)
            if tensors.address(after) not in ignored and not tensors.identical(after, before)
        ]

    def output_gradient(self, index: int, output: torch.Tensor) -> torch.Tensor:
        """The same values for every side and every call, even after a backward pass has written over them."""
        key = (index, output.shape, output.dtype, output.device)
        if key not in self._gradients:
            device = self._row_device or output.device  # Each kind of device draws other numbers.
            generator = torch.Generator(device).manual_seed(self.seed + 2 + index)
            # Rounded to bfloat16, so that a reference in a wider dtype is given the same values.
            drawn = torch.randn(output.shape, generator=generator, device=device).bfloat16().to(output.device)
            self._gradients[key] = drawn, torch.empty_like(drawn, dtype=output.dtype)
        drawn, handed_out = self._gradients[key]
        return handed_out.copy_(drawn)


class Binding:
    def __init__(self, impl: Implementation, input_copy: InputCopy, params: Params, mode: str) -> None:
        self.input_copy, self.backward = input_copy, mode == "bwd"
        self._impl, self._params, self.arguments = impl, params, input_copy.inputs
        if impl.prepare:
            self.arguments = as_arguments(applied(impl.prepare, self.arguments, params)())
        if any(position >= len(self.arguments) for position in impl.updates):
            raise IndexError(f"updates={impl.updates}, but the function gets {len(self.arguments)} arguments")
        # By position among the inputs, which `prepare` may have moved. What it made counts down from -1.
        positions = {id(value): position for position, value in enumerate(input_copy.inputs)}
        self.updated = {positions.get(id(self.arguments[p]), -1 - p): self.arguments[p] for p in impl.updates}
        self._updated_tensors = tensors.tensors(self.updated)
        self._originals = tensors.clone(self._updated_tensors)
        self._function = applied(impl.function, self.arguments, params)
        self._leaves = [tensor for tensor in tensors.tensors(input_copy.inputs) if tensor.requires_grad]
        self.output: Any = None  # of the forward pass that a backward call is about to consume
        self.differentiable: list[int] = []
        self.output_gradients: list[torch.Tensor] = []
        timed = functools.partial(input_copy.run, self._backward if self.backward else self._function)
        setup = self._forward if self.backward else self._restore if impl.updates else None
        self.call = Call(impl.name, timed, setup, impl.on_cpu)

    def path(self) -> str | None:
        """Which code path the implementation says that it takes on these arguments."""
        path = self._impl.path
        return str(applied(path, self.arguments, self._params)()) if callable(path) else path

    def _restore(self) -> None:
        tensors.overwrite(self._updated_tensors, self._originals)

    def _forward(self) -> None:
        # A new graph for every call: compiled and hand-written backward passes may reuse saved tensors.
        self._restore()
        self.output = self._function()
        outputs = {index: x for index, x in enumerate(tensors.tensors(self.output)) if x.requires_grad}
        if not outputs:
            raise RuntimeError("no output requires a gradient, so there is no backward pass to time")
        self.differentiable, self._outputs = list(outputs), list(outputs.values())
        self.output_gradients = [self.input_copy.output_gradient(*pair) for pair in outputs.items()]

    def _backward(self) -> object:
        outputs, self._outputs, self.output = self._outputs, [], None
        # autograd.grad hands the gradients back, where backward() would add them to .grad.
        return torch.autograd.grad(outputs, self._leaves, self.output_gradients, allow_unused=True)


def copies_for(footprint_bytes: int, device: str) -> int:
    """How many copies of the inputs to rotate through.

    Where a small problem lies in memory moves its ratio by up to 3%, and differs from process to process.
    """
    if device != "cuda":
        return 1
    room = min(4 << 30, torch.cuda.mem_get_info()[0] // 4)
    return max(1, min(16, room // max(footprint_bytes, 1)))
