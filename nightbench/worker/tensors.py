"""Copying, comparing and describing the tensors in nested arguments, byte for byte."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch.utils import _pytree as pytree


def _is_plain(value: object) -> bool:
    return type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided  # type: ignore[attr-defined]


def tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if _is_plain(leaf)]


def address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def clone(tree: Any) -> Any:
    """A copy at new addresses that keeps strides, offsets and the aliasing between views."""
    originals = tensors(tree)
    copies = iter(copy.deepcopy([tensor.detach() for tensor in originals]))

    def replace(leaf: Any) -> Any:
        if not _is_plain(leaf):
            return leaf
        copied = next(copies)
        return (copied.pin_memory() if leaf.is_pinned() else copied).requires_grad_(leaf.requires_grad)

    return pytree.tree_map(replace, tree)


def _layout(tensor: torch.Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.untyped_storage().nbytes()


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def identical(one: torch.Tensor, other: torch.Tensor) -> bool:
    return _layout(one) == _layout(other) and torch.equal(_bytes(one), _bytes(other))


def overwrite(targets: Any, sources: Any) -> None:
    """Copy bytes in place. Addresses and version counters stay, so a cache keyed on them is caught out."""
    for target, source in zip(tensors(targets), tensors(sources), strict=True):
        _bytes(target).copy_(_bytes(source))


def refilled(old: Any, source: Any) -> Any:
    """The values of `source`, held in the tensors of `old` where they fit."""
    if [_layout(tensor) for tensor in tensors(old)] != [_layout(tensor) for tensor in tensors(source)]:
        return clone(source)
    overwrite(old, source)
    kept = iter(tensors(old))
    return pytree.tree_map(lambda leaf: next(kept) if _is_plain(leaf) else leaf, source)


def size_bytes(tree: Any) -> int:
    return sum({address(tensor): tensor.untyped_storage().nbytes() for tensor in tensors(tree)}.values())


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(tree: Any) -> str:
    return ", ".join(f"{dtype_name(tensor.dtype)}{list(tensor.shape)}" for tensor in tensors(tree))
