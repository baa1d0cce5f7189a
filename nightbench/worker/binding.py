"""Turns an implementation and a copy of the inputs into a call, forward or backward."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..benchmark import _Implementation, _named
from . import tensors
from .call import Call


def as_arguments(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def applied(
    function: Callable[..., Any], arguments: tuple[Any, ...], params: dict[str, Any]
) -> Callable[[], Any]:
    return functools.partial(function, *arguments, **_named(function, params, len(arguments)))


class Placement:
    """One copy of a row's inputs, with a place in memory for what is computed from them."""

    def __init__(self, inputs: tuple[Any, ...], seed: int) -> None:
        self.inputs = inputs
        # Each run frees the last result just before it allocates its own, and so takes the same block.
        self.result: Any = None
        self._seed = seed
        self._gradients: dict[tuple[int, torch.Size, torch.dtype, torch.device], torch.Tensor] = {}

    def output_gradients(self, outputs: list[torch.Tensor]) -> list[torch.Tensor]:
        keys = [(index, out.shape, out.dtype, out.device) for index, out in enumerate(outputs)]
        for key in keys:
            if key not in self._gradients:
                self._gradients[key] = self._draw(*key)
        return [self._gradients[key] for key in keys]

    def output_gradients_intact(self) -> bool:
        return all(tensors.identical(held, self._draw(*key)) for key, held in self._gradients.items())

    def _draw(self, index: int, shape: torch.Size, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        generator = torch.Generator(device).manual_seed(self._seed + 1 + index)
        # Rounded to bfloat16, so that a reference in a wider dtype is given the same values.
        return torch.randn(shape, generator=generator, device=device).bfloat16().to(dtype)


class Binding:
    def __init__(
        self, impl: _Implementation, placement: Placement, params: dict[str, Any], mode: str
    ) -> None:
        self.placement = placement
        self.arguments = placement.inputs
        if impl.prepare:
            self.arguments = as_arguments(applied(impl.prepare, self.arguments, params)())
        if any(position >= len(self.arguments) for position in impl.updates):
            raise IndexError(f"updates={impl.updates}, but the function gets {len(self.arguments)} arguments")
        self.updated = {position: self.arguments[position] for position in impl.updates}
        self._original = tensors.clone(self.updated)
        self._function = applied(impl.function, self.arguments, params)
        self._leaves = [tensor for tensor in tensors.tensors(placement.inputs) if tensor.requires_grad]
        self.output: Any = None  # of the forward pass that a backward call is about to consume
        if mode == "bwd":
            self.call = Call(impl.name, self._backward, self._forward_with_graph)
        else:
            self.call = Call(impl.name, self._forward, self._restore if impl.updates else None)

    def _restore(self) -> None:
        tensors.overwrite(self.updated, self._original)

    def _forward(self) -> None:
        self.placement.result = None
        self.placement.result = self._function()

    def _forward_with_graph(self) -> None:
        # A new graph for every call: compiled and hand-written backward passes may reuse saved tensors.
        self._restore()
        self.output = self._function()
        self._outputs = [tensor for tensor in tensors.tensors(self.output) if tensor.requires_grad]
        if not self._outputs:
            raise RuntimeError("no output requires a gradient, so there is no backward pass to time")
        self._output_gradients = self.placement.output_gradients(self._outputs)

    def _backward(self) -> None:
        # autograd.grad hands the gradients back, where backward() would add them to .grad.
        self.placement.result = None
        self.placement.result = torch.autograd.grad(
            self._outputs, self._leaves, self._output_gradients, allow_unused=True
        )
        self.output, self._outputs = None, []


def copies_for(footprint_bytes: int, device: str) -> int:
    """How many copies of the inputs to rotate through.

    Where a small problem lies in memory moves its ratio by up to 3%, and differs from process to process.
    """
    if device != "cuda":
        return 1
    room = min(4 << 30, torch.cuda.mem_get_info()[0] // 4)
    return max(1, min(16, room // max(footprint_bytes, 1)))
