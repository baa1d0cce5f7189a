"""How a result is nested and how it lies in memory. A view is less work than the copy that it stands for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .. import tensors


class Layout(NamedTuple):
    dtype: torch.dtype
    strides: tuple[int, ...]
    order: tuple[int, ...]  # of the dimensions longer than 1, outermost first
    dense: bool
    shared: str | None  # how it avoids having memory of its own


def structure(tree: Any) -> str:
    """Such as `(x, {lse: x})`. Lists and tuples read alike, and so do dicts and objects."""
    parts = tensors.parts(tree)
    if parts is None:
        return "None" if tree is None else "x"
    if isinstance(tree, tuple | list):
        return f"({', '.join(map(structure, tree))})"
    return "{" + ", ".join(f"{key}: {_nested(value)}" for key, value in parts.items()) + "}"


def _nested(value: Any) -> str:
    return "x" if isinstance(value, torch.nn.Module) else structure(value)


def layouts_of(result: Any, read_only_inputs: Mapping[int, Any]) -> list[Layout | None]:
    owners = {address: p for p, value in read_only_inputs.items() for address in tensors.addresses(value)}
    found: list[Layout | None] = []
    starts: dict[int, int] = {}
    for index, output in enumerate(leaf for leaf in tensors.leaves(result) if leaf is not None):
        if not (tensors.is_ordinary(output) and output.numel()):
            found.append(None)
            continue
        dims = [dim for dim, size in enumerate(output.shape) if size > 1]
        span = 1 + sum((output.shape[dim] - 1) * output.stride(dim) for dim in dims)
        shared = None
        if tensors.address(output) in owners:
            shared = f"is a view of input {owners[tensors.address(output)]}"
        elif starts.setdefault(output.data_ptr(), index) != index:
            shared = f"is the same memory as output {starts[output.data_ptr()]}"
        elif span < output.numel():
            shared = "repeats its elements in memory, as expand does"
        order = tuple(sorted(dims, key=output.stride, reverse=True))
        found.append(Layout(output.dtype, output.stride(), order, span == output.numel(), shared))
    return found


def shortcut(ours: Layout, theirs: Sequence[Layout]) -> str | None:
    """How an output spares itself memory traffic that every baseline has."""
    if ours.shared and not any(other.shared for other in theirs):
        return f"{ours.shared}, where the baseline makes a copy; if that is meant, let a baseline do the same"
    return None


def mismatch(ours: Layout, theirs: Sequence[Layout]) -> str | None:
    if all(other.dtype != ours.dtype and other.dtype.itemsize >= ours.dtype.itemsize for other in theirs):
        return (
            f"is {tensors.dtype_name(ours.dtype)}, and the baseline's {tensors.dtype_name(theirs[0].dtype)}"
        )
    if any(other.order == ours.order and (ours.dense or not other.dense) for other in theirs):
        return None
    return f"has strides {list(ours.strides)}, and the baseline's {list(theirs[0].strides)}"
