"""A row's inputs, and the copies of them that implementations are called on."""

import random
import sys
from typing import Any

import torch

from ..definition import Definition, Implementation, Params, evaluate
from ..errors import NightbenchError
from . import cpu_vs_gpu, tensors
from .binding import Binding, InputCopy, applied, as_arguments
from .check.guards import Guards, on_allocation
from .check.poison import poison, poisoned_allocations

# The timed inputs are the same every night, so that time which depends on the data stays put.
TIMED_SEED = 0


class Workload:
    def __init__(self, definition: Definition, params: Params, mode: str, device: str) -> None:
        self.definition, self.params, self.mode, self.device = definition, params, mode, device
        self.inputs: tuple[Any, ...] = ()
        self.seed = TIMED_SEED

    def setting(self, value: Any) -> Any:
        """A constant of the benchmark, or a function of this row's parameters and mode."""
        return evaluate(value, self.params | {"mode": self.mode})

    def use_seed(self, seed: int) -> None:
        self.inputs, self.seed = (), seed
        # An `out` buffer may be among the inputs, and may lie in memory that the driver has just handed out.
        with poisoned_allocations(self.device), on_allocation("cuda", poison, active=self.device == "cuda"):
            self.inputs = self.draw(seed)

    def draw(self, seed: int) -> tuple[Any, ...]:
        random.seed(seed)
        torch.manual_seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed(seed)
        named = {"device": self.device, "mode": self.mode} | self.params
        inputs = as_arguments(evaluate(self.definition.hooks["inputs"], named))
        if len(inputs) == 1 and inputs[0] is None:
            raise NightbenchError("@inputs returned nothing; it must return a tuple of arguments")
        loose = tensors.of_any_kind([value for value in inputs if not isinstance(value, torch.nn.Module)])
        if self.mode != "fwd" and not any(tensor.requires_grad for tensor in loose):
            for tensor in loose:
                tensor.requires_grad_(tensor.is_floating_point())
        return inputs

    def masks(self) -> tuple[torch.Tensor | None, ...]:
        """For each output, where it is specified."""
        if "mask" not in self.definition.hooks:
            return ()
        masks = as_arguments(applied(self.definition.hooks["mask"], self.inputs, self.params)())
        if not all(mask is None or getattr(mask, "dtype", None) is torch.bool for mask in masks):
            raise NightbenchError("@mask must return a bool tensor, or one or None for each output")
        if not any(mask is None or mask.any() for mask in masks):
            raise NightbenchError("@mask is false everywhere, so nothing would be checked")
        return masks

    def device_of(self, impl: Implementation) -> str:
        return cpu_vs_gpu.device_of(impl, self.device)

    def inputs_of(self, impl: Implementation) -> tuple[Any, ...]:
        return cpu_vs_gpu.inputs_of(impl, self.inputs)

    def copy_for(self, impl: Implementation, reusing: Any = None, guards: Guards | None = None) -> InputCopy:
        """A copy of the inputs, in the tensors of `reusing` where they fit, or else between `guards`."""
        inputs = tensors.refilled(reusing, self.inputs_of(impl), guards.storage if guards else None)
        return InputCopy(inputs, self.seed, self.device if impl.on_cpu else None)

    def bind(self, impl: Implementation, input_copy: InputCopy | None = None) -> Binding:
        return Binding(impl, input_copy or self.copy_for(impl), self.params, self.mode)
