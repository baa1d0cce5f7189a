"""Turns an implementation and a copy of the inputs into a call, forward, backward or both."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import torch

from ..definition import Implementation, Params, named_params
from . import tensors
from .timing.harness import Call

_PREPARE_SEED = 1 << 20  # apart from those of the inputs, of dropout and of the upstream gradients
_MOST_COPIES, _ROTATED_BYTES = 16, 512 << 20


def as_arguments(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def applied(function: Callable[..., Any], arguments: tuple[Any, ...], params: Params) -> Callable[[], Any]:
    return functools.partial(function, *arguments, **named_params(function, params, len(arguments)))


class InputCopy:
    """One copy of a row's inputs, with a place in memory for what is computed from them."""

    def __init__(self, inputs: tuple[Any, ...], seed: int, row_device: str | None = None) -> None:
        self.inputs, self.seed, self._row_device = inputs, seed, row_device
        self.result: Any = None
        self.computed_by: object = None
        self.dense_gradients = True
        self.checked_for: deque[Implementation] = deque(maxlen=2)  # the latest two
        self._tensors = [tensors.tensors(value) for value in inputs]  # A module may cache more later.
        self._gradients: dict[object, tuple[torch.Tensor, torch.Tensor]] = {}

    def run(self, function: Callable[[], Any]) -> Any:
        # The last result is freed just before the next is allocated, which so takes the same block.
        self.result, self.computed_by = None, function
        self.result = function()
        return self.result

    def changed_from(self, originals: tuple[Any, ...], ignoring: Any) -> list[tuple[int, torch.Tensor]]:
        """The tensors that differ from `originals`, each with its position, other than in `ignoring`."""
        ignored = tensors.tensors(ignoring)
        suspects = [
            (position, after, tensors.same_bits(after, before))
            for position, (used, original) in enumerate(zip(self._tensors, originals, strict=True))
            for after, before in zip(used, tensors.tensors(original), strict=True)
            if not (any(tensors.overlap(after, x) for x in ignored) or tensors.identical(after, before))
        ]
        # A write to one view of a buffer shows in the storage of all the others.
        explained = tensors.addresses((ignored, [x for _, x, intact in suspects if not intact]))
        return [(p, x) for p, x, intact in suspects if not (intact and tensors.address(x) in explained)]

    def output_gradient(self, index: int, output: torch.Tensor) -> torch.Tensor:
        """The same values for every side and every call, even after a backward pass has written over them."""
        key = (index, output.shape, output.dtype, output.device)
        if key not in self._gradients:
            device = self._row_device or output.device  # Each kind of device draws other numbers.
            generator = torch.Generator(device).manual_seed(self.seed + 2 + index)
            # Rounded to bfloat16, so that a reference in a wider dtype is given the same values.
            shape = (*output.shape, 2) if output.is_complex() else output.shape
            drawn = torch.randn(shape, generator=generator, device=device).bfloat16().to(output.device)
            drawn = torch.view_as_complex(drawn.float()) if output.is_complex() else drawn
            like = torch.empty_like(drawn, dtype=output.dtype)
            self._gradients[key] = drawn, like if self.dense_gradients else _strided_like(like)
        drawn, handed_out = self._gradients[key]
        return handed_out.copy_(drawn)


def _strided_like(tensor: torch.Tensor) -> torch.Tensor:
    """With its dimensions in reverse order in memory, and a gap after each element."""
    spaced = tensor.new_full((*reversed(tensor.shape), 2), 1e4)[..., 0]
    return spaced.permute(list(reversed(range(tensor.ndim))))


class Binding:
    def __init__(self, impl: Implementation, input_copy: InputCopy, params: Params, mode: str) -> None:
        self.impl, self.input_copy, self.backward = impl, input_copy, mode != "fwd"
        self._params, self._mode, self.arguments = params, mode, input_copy.inputs
        if impl.prepare:
            torch.manual_seed(input_copy.seed + _PREPARE_SEED)  # Modules start alike on every side and copy.
            self.arguments = as_arguments(applied(impl.prepare, self.arguments, params)())
        if any(position >= len(self.arguments) for position in impl.updates):
            raise IndexError(f"updates={impl.updates}, but the function gets {len(self.arguments)} arguments")
        # By position among the inputs, which `prepare` may have moved. What it made counts down from -1.
        positions = {id(value): position for position, value in enumerate(input_copy.inputs)}
        self.updated = {positions.get(id(self.arguments[p]), -1 - p): self.arguments[p] for p in impl.updates}
        self._updated_tensors = tensors.with_arrays(self.updated)
        self._originals = tensors.clone(self._updated_tensors)
        given = tensors.addresses((input_copy.inputs, self._updated_tensors))
        self.prepared = [x for x in tensors.with_arrays(self.arguments) if tensors.address(x) not in given]
        self._addresses = given | tensors.addresses(self.prepared)
        self._function = applied(impl.function, self.arguments, params)
        self._leaves = [tensor for tensor in tensors.of_any_kind(input_copy.inputs) if tensor.requires_grad]
        self.parameters: list[torch.Tensor] = []  # that need a gradient too, as a prepared module's do
        self.output: Any = None  # of the forward pass that a backward call is about to consume
        self.differentiable: list[int] = []
        self.output_gradients: list[torch.Tensor] = []
        self._outputs: list[torch.Tensor] = []
        self.timed = {"fwd": self._function, "bwd": self.backward_pass, "fwd_bwd": self._both_passes}[mode]
        setup = self.set_up if self.backward or impl.updates else None
        self.call = Call(impl.name, functools.partial(input_copy.run, self.timed), setup, impl.on_cpu)
        if mode == "fwd_bwd":  # The upstream gradients have to be ready before the first timed call.
            self.forward_pass()
            self._outputs, self.output = [], None

    def path(self) -> str | None:
        """Which code path the implementation says that it takes on these arguments."""
        path = self.impl.path
        return str(applied(path, self.arguments, self._params)()) if callable(path) else path

    def not_among_arguments(self, tree: Any) -> list[torch.Tensor]:
        return [tensor for tensor in tensors.tensors(tree) if tensors.address(tensor) not in self._addresses]

    def reseed(self) -> None:
        torch.manual_seed(self.input_copy.seed + 1)  # Dropout draws the same numbers on every side.

    def restore(self) -> None:
        tensors.overwrite(self._updated_tensors, self._originals)

    def set_up(self, *, restoring: bool = True) -> None:
        """The untimed work before each call."""
        if restoring:
            self.restore()
        if self._mode == "bwd":
            self.forward_pass()
        elif self._mode == "fwd_bwd":
            self._refill_gradients(self.output_gradients)

    def forward_pass(self) -> None:
        # A new graph for every call: compiled and hand-written backward passes may reuse saved tensors.
        self.output = self._function()
        outputs = {index: x for index, x in enumerate(tensors.of_any_kind(self.output)) if x.requires_grad}
        if not outputs:
            raise RuntimeError("no output requires a gradient, so there is no backward pass to time")
        if not self.differentiable:
            self._find_parameters(_graph_leaves(list(outputs.values())))
        self.differentiable, self._outputs = list(outputs), list(outputs.values())
        self._refill_gradients(self._outputs)

    def backward_pass(self) -> Any:
        outputs, self._outputs, self.output = self._outputs, [], None
        return self._gradients_of(outputs)

    def _both_passes(self) -> Any:
        return self._gradients_of([x for x in tensors.of_any_kind(self._function()) if x.requires_grad])

    def _refill_gradients(self, like: list[torch.Tensor]) -> None:
        self.output_gradients = list(map(self.input_copy.output_gradient, self.differentiable, like))

    def _find_parameters(self, used: list[torch.Tensor]) -> None:
        """A parameter that `prepare` copied from an input stands in for that input."""
        used_ids, input_ids = set(map(id, used)), set(map(id, self._leaves))
        for leaf in (leaf for leaf in used if id(leaf) not in input_ids):
            unused = (index for index, each in enumerate(self._leaves) if id(each) not in used_ids)
            copied = next((i for i in unused if tensors.same_values(self._leaves[i], leaf)), None)
            if copied is None:
                self.parameters.append(leaf)
            else:
                self._leaves[copied] = leaf

    def _gradients_of(self, outputs: list[torch.Tensor]) -> Any:
        # autograd.grad hands the gradients back, where backward() would add them to .grad.
        leaves = self._leaves + self.parameters
        return torch.autograd.grad(outputs, leaves, self.output_gradients, allow_unused=True)


def _graph_leaves(outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that a backward pass from `outputs` reaches, wherever the function keeps them."""
    pending, visited = [output.grad_fn for output in outputs], {}
    while pending:
        if (node := pending.pop()) is not None and node not in visited:
            visited[node] = node.name().endswith("::AccumulateGrad")
            pending += [following for following, _ in reversed(node.next_functions)]
    return [node.variable for node, is_leaf in visited.items() if is_leaf]  # type: ignore[attr-defined]


def copies_for(problem_bytes: int, footprint_bytes: int, device: str) -> int:
    """How many copies of the inputs to rotate through.

    Where a small problem lies in memory moves its ratio by up to 3%, and differs from process to process.
    A large one averages that out by itself. `footprint_bytes` is what a copy needs for all its sides.
    """
    if device != "cuda":
        return 1
    fitting = torch.cuda.mem_get_info()[0] // 4 // max(footprint_bytes, 1)
    return max(1, min(_MOST_COPIES, _ROTATED_BYTES // max(problem_bytes, 1), fitting))
