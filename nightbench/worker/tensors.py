"""Finding, copying and comparing the tensors in nested arguments, byte for byte."""

import contextlib
import copy
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import torch

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def parts(value: Any) -> dict[Any, Any] | None:
    """What a container, a module or an object with tensors holds. None for anything else."""
    if isinstance(value, torch.Tensor | type | FunctionType | ModuleType):
        return None
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return {key: value[key] for key in sorted(value, key=str)}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    held = dict(getattr(value, "__dict__", {}))
    has_tensors = isinstance(value, torch.nn.Module) or any(
        isinstance(x, torch.Tensor) for x in held.values()
    )
    return held if has_tensors else None


def leaves(tree: Any, _above: tuple[int, ...] = ()) -> Iterator[Any]:
    held = parts(tree)
    if held is None:
        yield tree
    elif id(tree) not in _above:
        for part in held.values():
            yield from leaves(part, (*_above, id(tree)))


def is_ordinary(value: Any) -> bool:
    """Whether it is a tensor with plain bytes, unlike sparse ones and subclasses that wrap other tensors."""
    if type(value) is not torch.Tensor:
        own_dispatch = getattr(type(value), "__torch_dispatch__", None) is not torch.Tensor.__torch_dispatch__
        if own_dispatch or torch.nn.parameter.is_lazy(value):
            return False
    return value.layout is torch.strided and not value.is_nested


def of_any_kind(tree: Any) -> list[torch.Tensor]:
    return list({id(leaf): leaf for leaf in leaves(tree) if isinstance(leaf, torch.Tensor)}.values())


def tensors(tree: Any) -> list[torch.Tensor]:
    """The distinct ordinary tensors. The others are left alone."""
    return list(filter(is_ordinary, of_any_kind(tree)))


def with_arrays(tree: Any) -> list[torch.Tensor]:
    """The ordinary tensors, and a tensor over the memory of each plain NumPy array."""
    arrays = (x for x in leaves(tree) if type(x).__name__ == "ndarray" and x.dtype.kind in "biufc")
    return [*tensors(tree), *(torch.from_numpy(x) for x in arrays if x.flags.forc and x.flags.writeable)]


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, without autograd and without a subclass's own idea of each operation."""
    if type(tensor) is torch.Tensor:
        return tensor.data
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.data.as_subclass(torch.Tensor)


def readable(tensor: torch.Tensor) -> torch.Tensor:
    """The values of any kind of tensor, as an ordinary one."""
    if is_ordinary(tensor):
        return _plain(tensor)
    tensor = tensor.detach()
    if tensor.is_nested or tensor.layout != torch.strided:
        return readable(tensor.values() if tensor.is_nested else tensor.to_dense())
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(tensor)


def _as_stored(tensor: torch.Tensor) -> torch.Tensor:
    """Without the conjugation that a view such as `x.mH` puts off."""
    return _plain(tensor).conj() if tensor.is_conj() else _plain(tensor)


def scalable(tree: Any) -> list[torch.Tensor]:
    """The floating-point tensors that can be written in place, unseen by autograd. Complex ones are pairs."""
    writable = (_as_stored(x) for x in tensors(tree) if 0 not in x.stride() and not x.is_inference())
    real = (torch.view_as_real(x) if x.is_complex() else x for x in writable)
    return [x for x in real if x.is_floating_point() and not is_coded(x.dtype)]


def sampled(tensor: torch.Tensor, about: int) -> torch.Tensor:
    flat = tensor.reshape(-1)
    step = max(1, len(flat) // about)
    while len(flat) and math.gcd(step, len(flat)) > 1:  # Otherwise it would sample only a few columns.
        step += 1
    return flat[::step]


def address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def addresses(tree: Any) -> set[int]:
    return set(map(address, tensors(tree)))


def rebuilt(tree: Any, old: Sequence[torch.Tensor], new: Sequence[torch.Tensor]) -> Any:
    """`tree` around other tensors. deepcopy keeps whatever its memo holds, and copies NumPy's arrays."""
    memo = {id(leaf): leaf for leaf in leaves(tree) if type(leaf).__name__ != "ndarray"}
    return copy.deepcopy(tree, memo | dict(zip(map(id, old), new, strict=True)))


def clone(tree: Any, allocate: Callable[[torch.Tensor], torch.UntypedStorage] | None = None) -> Any:
    """A copy at new addresses that keeps strides, offsets and the aliasing between views."""
    originals = tensors(tree)
    memo: dict[int, Any] = {}
    for tensor in originals:
        storage = tensor.untyped_storage()
        if allocate and storage.nbytes() and id(storage) not in memo:
            memo[id(storage)] = allocate(tensor).copy_(storage)
    stored = copy.deepcopy(list(map(_as_stored, originals)), memo)
    copies = [new.conj() if old.is_conj() else new for old, new in zip(originals, stored, strict=True)]
    return rebuilt(tree, originals, list(map(_with_attributes_of, originals, copies)))


def on_cpu(tree: Any) -> Any:
    originals = tensors(tree)
    return rebuilt(tree, originals, [_with_attributes_of(x, _plain(x).cpu()) for x in originals])


def _with_attributes_of(original: torch.Tensor, copied: torch.Tensor) -> torch.Tensor:
    if original.is_pinned():
        copied = copied.pin_memory()
    if type(original) is not torch.Tensor:
        copied = torch.Tensor._make_subclass(type(original), copied)
    if original.is_leaf and original.grad is not None:
        copied.grad = original.grad.to(copied.device, copy=True)
    vars(copied).update(vars(original))
    copied.requires_grad = original.requires_grad
    return copied


def _layout(tensor: torch.Tensor) -> object:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.untyped_storage().nbytes()


def bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return bytes_of(tensor.untyped_storage())


def overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Whether they have a byte in common. The q, k and v of one packed buffer have none."""
    if address(one) != address(other) or one.data_ptr() == other.data_ptr():
        return address(one) == address(other)
    marks = torch.zeros_like(_bytes(one))

    def marks_of(x: torch.Tensor) -> torch.Tensor:
        size = x.element_size()
        strides = [size * stride for stride in x.stride()]
        return marks.as_strided((*x.shape, size), (*strides, 1), size * x.storage_offset())

    marks_of(one).fill_(1)
    return bool(marks_of(other).any())


def identical(one: torch.Tensor, other: torch.Tensor) -> bool:
    """In layout, and in every byte of their storage."""
    return _layout(one) == _layout(other) and same_bits(_bytes(one), _bytes(other))


def same_bits(one: Any, other: Any, mask: torch.Tensor | None = None) -> bool:
    """Of two leaves, where `mask` is true. False if that cannot be told cheaply."""
    if one is other or not (is_ordinary(one) and is_ordinary(other)):
        return one is other or (
            type(one) in (bool, int, float, str) and type(other) is type(one) and one == other
        )
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    one, other = _plain(one), _plain(other)
    if one.is_complex():
        one, other = (torch.view_as_real(x.resolve_conj()) for x in (one, other))
    if one.is_neg() or other.is_neg():
        return torch.equal(one, other)
    size = one.element_size()
    if mask is not None and mask.shape == one.shape:
        return (
            not (one.view(_INTEGERS[size]) != other.view(_INTEGERS[size]))
            .logical_and_(mask.to(one.device))
            .any()
        )
    if one.nbytes > 1 << 16 and one.nbytes % 8 == 0 and all(map(_starts_a_word, (one, other))):
        one, other, size = one.view(-1), other.view(-1), 8  # Comparing writes a byte for each element.
    return torch.equal(one.view(_INTEGERS[size]), other.view(_INTEGERS[size]))


def _starts_a_word(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() and tensor.storage_offset() % 8 == 0


def same_values(one: torch.Tensor, other: torch.Tensor) -> bool:
    """In any dtypes, and on any devices."""
    return one.shape == other.shape and torch.equal(
        readable(one).double(), readable(other).to(one.device).double()
    )


def overwrite(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    """Copy bytes in place. Addresses and version counters stay, so a cache keyed on them is exposed."""
    for target, source in zip(targets, sources, strict=True):
        _bytes(target).copy_(_bytes(source))


@contextlib.contextmanager
def zeroed(targets: Sequence[torch.Tensor]) -> Iterator[None]:
    saved = clone(list(targets))
    for target in targets:
        _bytes(target).zero_()
    try:
        yield
    finally:
        overwrite(targets, saved)


def fits(source: Any, old: Any) -> bool:
    return list(map(_layout, tensors(source))) == list(map(_layout, tensors(old)))


def refilled(old: Any, source: Any, allocate: Callable[[torch.Tensor], torch.UntypedStorage] | None) -> Any:
    """The values of `source`, held in the tensors of `old` where they fit."""
    targets, sources = tensors(old), tensors(source)
    has_attributes = any(vars(tensor) or (tensor.is_leaf and tensor.grad is not None) for tensor in sources)
    if old is None or has_attributes or not fits(source, old):
        return clone(source, allocate)
    overwrite(targets, sources)
    return rebuilt(source, sources, targets)


def size_bytes(tree: Any) -> int:
    return sum({address(tensor): tensor.untyped_storage().nbytes() for tensor in tensors(tree)}.values())


def is_coded(dtype: torch.dtype) -> bool:
    """Packed pairs and bare exponents, which are compared as bytes."""
    return "float4" in str(dtype) or "e8m0" in str(dtype)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe(tree: Any) -> str:
    return ", ".join(f"{dtype_name(tensor.dtype)}{list(tensor.shape)}" for tensor in tensors(tree))
