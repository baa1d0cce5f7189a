"""Makes memory that a kernel leaves unwritten read as NaN, and never as an earlier right answer."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence

import torch

from ..tensors import bytes_of, readable

NAN = 0xFF  # as every byte, in every float format
_LIBC, _M_PERTURB = ctypes.CDLL(None), -6
_SMALL_BLOCK = 1 << 20  # the caching allocator serves no larger request from its small pool


@contextlib.contextmanager
def poisoned_allocations(device: str, byte: int = NAN) -> Iterator[None]:
    """Inside, new tensors start filled with `byte`."""
    if device == "cuda":
        _fill_cached_blocks(byte)
        yield
        return
    # glibc fills each allocation with the complement of this value's low byte.
    _LIBC.mallopt(_M_PERTURB, 0x100 | (byte ^ 0xFF))
    try:
        yield
    finally:
        _LIBC.mallopt(_M_PERTURB, 0)


def poison(tensor: torch.Tensor) -> None:
    bytes_of(tensor.untyped_storage()).fill_(NAN)


def poison_outputs(outputs: Sequence[torch.Tensor]) -> None:
    """Overwrite results that have been copied, in case the implementation hands them out again.

    A view may be of a table that the implementation keeps, and zeros may be padding that it relies on.
    """
    with torch.inference_mode():
        for tensor in outputs:
            if tensor._base is None and tensor.is_floating_point() and tensor.element_size() > 1:
                (values := readable(tensor)).masked_fill_(values != 0, torch.nan)


def _fill_cached_blocks(byte: int) -> None:
    stream = torch.cuda.current_stream().cuda_stream
    sizes = []
    for segment in torch.cuda.memory_snapshot():
        if segment["stream"] != stream or any(segment["segment_pool_id"]):
            continue
        for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
            splits = segment["segment_type"] == "small" and size > _SMALL_BLOCK
            sizes += [_SMALL_BLOCK, size - _SMALL_BLOCK] if splits else [size]
    # The allocator picks the best fit, so asking for every free size at once returns every free block.
    _held = [
        torch.full((size,), byte, dtype=torch.uint8, device="cuda") for size in sorted(sizes, reverse=True)
    ]
