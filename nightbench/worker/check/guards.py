"""Puts known bytes on both sides of inputs and of new tensors, so that a write just outside them shows."""

import contextlib
import ctypes
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .. import tensors

_MARGIN = 16 << 10  # bytes, and a multiple of every alignment that an allocator gives
_MOST_HELD_BYTES = 1 << 30


class _Guarded(NamedTuple):
    whole: torch.Tensor  # the bytes, with both margins
    byte: int
    inner: StorageWeakRef
    what: str


class Guards:
    def __init__(self) -> None:
        self._held: list[_Guarded] = []
        self._unchecked_bytes = self._count = 0
        self._damage: str | None = None

    def storage(self, like: torch.Tensor, what: str = "input") -> torch.UntypedStorage:
        """Room for a copy of the storage of `like`. It cannot be resized."""
        size = like.untyped_storage().nbytes()
        if self._unchecked_bytes > _MOST_HELD_BYTES:
            self.damage()  # This lets go of temporaries.
        whole = tensors.bytes_of(torch.UntypedStorage(size + 2 * _MARGIN, device=like.device))
        # As floats these are ordinary numbers, which an addition changes. They differ from one tensor to the
        # next, so that a copy from one margin to another shows too.
        byte, self._count = 0xC1 + self._count % 7, self._count + 1
        _margins(whole).fill_(byte)
        inner: torch.UntypedStorage = whole.untyped_storage()[_MARGIN : _MARGIN + size]
        self._held.append(_Guarded(whole, byte, StorageWeakRef(inner), f"{what} {tensors.describe(like)}"))
        self._unchecked_bytes += size
        return inner

    @contextlib.contextmanager
    def around_new_tensors(self, device: str) -> Iterator[None]:
        def move(tensor: torch.Tensor) -> None:
            tensor.set_(self.storage(tensor, "new tensor"), 0, tensor.shape, tensor.stride())

        with on_allocation(device, move), _one_thread() if device == "cpu" else contextlib.nullcontext():
            yield

    def damage(self) -> str | None:
        """Where something wrote into a margin, if it did."""
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        for whole, byte, _, what in self._held:
            before, after = (_margins(whole) != byte).cpu()
            if not self._damage and after.any():
                self._damage = f"up to {int(after.nonzero()[-1]) + 1} bytes past the end of its {what}"
            if not self._damage and before.any():
                self._damage = (
                    f"up to {_MARGIN - int(before.nonzero()[0])} bytes before the start of its {what}"
                )
        self._held, self._unchecked_bytes = [each for each in self._held if not each.inner.expired()], 0
        return self._damage


def _margins(whole: torch.Tensor) -> torch.Tensor:
    return whole.as_strided((2, _MARGIN), (len(whole) - _MARGIN, 1))


@contextlib.contextmanager
def on_allocation(
    device: str, visit: Callable[[torch.Tensor], object], *, active: bool = True
) -> Iterator[None]:
    """Inside, `visit` gets each tensor from `empty` and all that is built on it, called from Python or C++.

    Those on another stream are left out: they may belong to a CUDA graph, which would replay the visit.
    """
    if not (active and hasattr(torch.library, "get_kernel")):  # It came with torch 2.9.
        yield
        return
    stream, visiting = device == "cuda" and torch.cuda.current_stream(), False

    def wrapped(original: Any) -> Callable[..., torch.Tensor]:
        def allocate(*arguments: Any, **options: Any) -> torch.Tensor:
            nonlocal visiting
            tensor: torch.Tensor = original.call_boxed(*arguments, **options)
            elsewhere = options.get("pin_memory") or (stream and stream != torch.cuda.current_stream())
            if tensor.numel() and not (visiting or elsewhere):
                visiting = True
                try:
                    visit(tensor)
                finally:
                    visiting = False
            return tensor

        return torch.compiler.disable(allocate) if "torch._dynamo" in sys.modules else allocate

    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            for name in ("empty.memory_format", "empty_strided"):
                kernel = wrapped(torch.library.get_kernel(f"aten::{name}", device.upper()))
                library.impl(name, kernel, device.upper(), with_keyset=True, allow_override=True)
        yield


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """An extension may hold the interpreter's lock while its threads allocate, which now needs that lock."""
    threads, openmp = torch.get_num_threads(), ctypes.CDLL(torch._C.__file__)
    with contextlib.ExitStack() as stack:
        if threads > 1:
            openmp.omp_set_num_threads(1)  # torch's own call would also change how MKL picks its threads.
            stack.callback(openmp.omp_set_num_threads, threads)
            if "torch._dynamo" in sys.modules:  # It would compile again for the other count.
                stack.enter_context(torch.compiler.set_stance("eager_on_recompile"))
        yield
