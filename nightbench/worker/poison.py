"""Makes memory that a kernel leaves unwritten read as NaN, and never as an earlier right answer."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

import torch

from .tensors import tensors

_M_PERTURB = -6
_SMALL_BLOCK = 1 << 20  # the caching allocator serves no larger request from its small pool


@contextlib.contextmanager
def poisoned_allocations(device: str) -> Iterator[None]:
    """Inside, new tensors start as 0xFF bytes, which is NaN in every float format."""
    if device == "cuda":
        _fill_cached_blocks()
        yield
        return
    # glibc fills each allocation with the complement of this value's low byte.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_PERTURB, 0x100)
    try:
        yield
    finally:
        libc.mallopt(_M_PERTURB, 0)


def spoil(output: Any) -> None:
    """Overwrite a result that has been copied, in case the implementation hands it out again."""
    with torch.inference_mode():
        for tensor in tensors(output):
            tensor.data.fill_(torch.nan if tensor.is_floating_point() or tensor.is_complex() else 111)


def _fill_cached_blocks() -> None:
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
        torch.full((size,), 255, dtype=torch.uint8, device="cuda") for size in sorted(sizes, reverse=True)
    ]
