"""Finding, copying and comparing the tensors in nested arguments, byte for byte."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import torch


def _parts(value: Any) -> list[Any] | None:
    """What a container, a module or an object with tensors holds. None for anything else."""
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, torch.Tensor | type | FunctionType | ModuleType):
        return None
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    held = list(getattr(value, "__dict__", {}).values())
    holds_tensors = isinstance(value, torch.nn.Module) or any(isinstance(x, torch.Tensor) for x in held)
    return held if holds_tensors else None


def leaves(tree: Any, _above: tuple[int, ...] = ()) -> Iterator[Any]:
    parts = _parts(tree)
    if parts is None:
        yield tree
    elif id(tree) not in _above:
        for part in parts:
            yield from leaves(part, (*_above, id(tree)))


def tensors(tree: Any) -> list[torch.Tensor]:
    """The distinct ordinary tensors. Sparse ones and subclasses have no plain bytes, and are left alone."""
    plain = (leaf for leaf in leaves(tree) if type(leaf) in (torch.Tensor, torch.nn.Parameter))
    return list({id(tensor): tensor for tensor in plain if tensor.layout == torch.strided}.values())


def address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def addresses(tree: Any) -> set[int]:
    return set(map(address, tensors(tree)))


def _rebuilt(tree: Any, replacements: Sequence[torch.Tensor]) -> Any:
    """`tree` around other tensors. deepcopy takes whatever its memo holds as it is."""
    memo = {id(leaf): leaf for leaf in leaves(tree)}
    return copy.deepcopy(tree, memo | dict(zip(map(id, tensors(tree)), replacements, strict=True)))


def clone(tree: Any) -> Any:
    """A copy at new addresses that keeps strides, offsets and the aliasing between views."""
    originals = tensors(tree)
    copies = copy.deepcopy([tensor.detach() for tensor in originals])
    return _rebuilt(tree, [_with_attributes_of(*pair) for pair in zip(originals, copies, strict=True)])


def on_cpu(tree: Any) -> Any:
    originals = tensors(tree)
    return _rebuilt(tree, [_with_attributes_of(tensor, tensor.detach().cpu()) for tensor in originals])


def _with_attributes_of(original: torch.Tensor, copied: torch.Tensor) -> torch.Tensor:
    if original.is_pinned():
        copied = copied.pin_memory()
    if isinstance(original, torch.nn.Parameter):
        copied = torch.nn.Parameter(copied, requires_grad=False)
    if original.is_leaf and original.grad is not None:
        copied.grad = original.grad.to(copied.device, copy=True)
    vars(copied).update(vars(original))
    return copied.requires_grad_(original.requires_grad)


def _layout(tensor: torch.Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.untyped_storage().nbytes()


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def identical(one: torch.Tensor, other: torch.Tensor) -> bool:
    return _layout(one) == _layout(other) and torch.equal(_bytes(one), _bytes(other))


def overwrite(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    """Copy bytes in place. Addresses and version counters stay, so a cache keyed on them is exposed."""
    for target, source in zip(targets, sources, strict=True):
        _bytes(target).copy_(_bytes(source))


def refilled(old: Any, source: Any) -> Any:
    """The values of `source`, held in the tensors of `old` where they fit."""
    targets, sources = tensors(old), tensors(source)
    has_attributes = any(vars(tensor) or (tensor.is_leaf and tensor.grad is not None) for tensor in sources)
    if old is None or has_attributes or list(map(_layout, targets)) != list(map(_layout, sources)):
        return clone(source)
    overwrite(targets, sources)
    return _rebuilt(source, targets)


def size_bytes(tree: Any) -> int:
    return sum({address(tensor): tensor.untyped_storage().nbytes() for tensor in tensors(tree)}.values())


def is_coded(dtype: torch.dtype) -> bool:
    """Packed pairs and bare exponents, which are compared as bytes."""
    return "float4" in str(dtype) or "e8m0" in str(dtype)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(tree: Any) -> str:
    return ", ".join(f"{dtype_name(tensor.dtype)}{list(tensor.shape)}" for tensor in tensors(tree))
