"""Captures work in a CUDA graph, and leaves torch usable if that fails."""

import contextlib
import functools
import warnings
from collections.abc import Callable

import torch

_EMPTY = "The CUDA Graph is empty"
_failed: list[torch.cuda.CUDAGraph] = []  # torch's allocator of pinned memory still points to these


class NotCapturable(Exception):
    """A graph cannot hold the work, for example because it waits for the GPU."""


def capture(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """The work is also run once, since libraries set up their workspace for a new stream."""
    device = torch.cuda.current_device()
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream(device)):
        work()
        torch.cuda.synchronize()
        try:
            graph.capture_begin(pool)
            try:
                work()
            finally:
                with warnings.catch_warnings():
                    warnings.filterwarnings("error", _EMPTY)  # The work ignores the current stream.
                    graph.capture_end()
        except Exception as error:
            _failed.append(graph)
            _leave_capture(device, pool)
            raise NotCapturable(str(error.__context__ or error).partition("\n")[0]) from None
    return graph


@functools.cache
def _stream(device: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _leave_capture(device: int, pool: tuple[int, int]) -> None:
    """After a failure torch's allocator would never give memory back, and its generator would not draw."""
    with contextlib.suppress(RuntimeError):  # The capture did end, after an error of the work's own.
        torch._C._cuda_endAllocateToPool(device, pool)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _EMPTY)
        empty = torch.cuda.CUDAGraph()  # A capture that ends well resets the generator.
        empty.capture_begin()
        empty.capture_end()
