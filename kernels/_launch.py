"""Launching a kernel again without paying again for Triton's dispatch, or for encoding TMA descriptors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from triton import knobs

from ._binary import Binary

_MOST_KEPT = 512  # sets of operands: the layers of a model share a shape, but not their weights
_current_device = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)  # without the lazy start


class Launch:
    """A kernel bound to a device, a grid and its trailing arguments: the sizes and compile-time settings.

    Triton inspects every argument of every call to find the binary, which takes longer than a small kernel
    runs. With the integers bound, and one Launch for each dtype, only the pointers' alignment can change it.

    `wrap` turns a call's operands into the kernel's leading arguments, such as descriptors. Torch's allocator
    hands out the same addresses again and again, so what it gives is kept by the operands' addresses.
    `amend` may change a compiled kernel's metadata before it is first launched.
    """

    def __init__(
        self,
        kernel: Any,
        device: torch.device,
        programs: int | tuple[int, int],
        *bound: object,
        wrap: Callable[..., Sequence[Any]] = lambda *operands: operands,
        amend: Callable[[Any], None] | None = None,
        **options: int | None,
    ) -> None:
        self.kernel, self.bound, self.wrap, self._amend = kernel, bound, wrap, amend
        self.grid = (*programs, 1) if isinstance(programs, tuple) else (programs, 1, 1)
        self.options = {"enable_fp_fusion": True, **options}  # Triton 3.9 warns that its default will change.
        self._index = device.index if device.type == "cuda" else None
        self._binaries: dict[tuple[bool, ...], Binary] = {}
        self._kept: dict[tuple[Any, ...], Callable[[], None]] = {}

    def __call__(self, *operands: Tensor | float | None) -> None:
        """Launch on the device's current stream.

        No operand may change its type or dtype. It may change a size only if that is an operand too.
        """
        if self._index is not None and self._index != _current_device():
            with torch.cuda.device(self._index):
                self(*operands)
            return
        key = tuple([(x.data_ptr(), x.stride()) if isinstance(x, Tensor) else x for x in operands])
        if (launch := self._kept.get(key)) and not _is_watched():
            launch()
        else:
            self._launch_anew(key, operands)

    def _launch_anew(self, key: tuple[Any, ...], operands: Sequence[Any]) -> None:
        leading = self.wrap(*operands)
        arguments, addresses = (*leading, *self.bound), _addresses(leading)
        aligned = tuple([address % 16 == 0 for address in addresses])
        if not (binary := self._binaries.get(aligned)):
            if self._amend:
                self._amend(self.kernel.warmup(*arguments, grid=self.grid, **self.options))
            compiled = self.kernel[self.grid](*arguments, **self.options)
            if compiled is not None:  # The interpreter compiles nothing.
                self._binaries[aligned] = Binary(compiled, self.grid, self._index)
        elif binary.can_bind and not _is_watched():
            launch = binary.bind(arguments)
            launch()
            if set(addresses) <= set(_addresses(operands)):  # Else `wrap` made a copy, and must again.
                if len(self._kept) >= _MOST_KEPT:
                    self._kept.clear()
                self._kept[key] = launch
        else:
            binary.launch(*arguments)


def _addresses(arguments: Sequence[Any]) -> list[int]:
    bases = [getattr(x, "base", x) for x in arguments]
    return [x.data_ptr() for x in bases if isinstance(x, Tensor)]


def _is_watched() -> bool:
    """Whether a profiler has asked Triton to tell it of each launch."""
    hook = knobs.runtime.launch_enter_hook
    return bool(getattr(hook, "calls", hook))
