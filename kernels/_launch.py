"""Launching a kernel again without paying for Triton's dispatch again."""

from collections.abc import Callable
from typing import Any

import torch


class Launch:
    """A kernel bound to a device, a grid and its trailing arguments: the sizes and compile-time settings.

    Triton inspects every argument of every call to find the binary, which takes longer than a small kernel
    runs. With the integers bound, and one Launch for each dtype, only the pointers' alignment can change it.
    """

    def __init__(
        self, kernel: Any, device: torch.device, programs: int, *bound: object, **options: int
    ) -> None:
        self.kernel, self.grid, self.bound, self.options = kernel, (programs, 1, 1), bound, options
        self._index = device.index if device.type == "cuda" else None
        self._pointers: list[int] | None = None
        self._binaries: dict[tuple[bool, ...], Callable[..., None]] = {}

    def __call__(self, *operands: Any) -> None:
        """Launch on the device's current stream. Each operand stays a tensor, a descriptor or a float."""
        if self._index is not None and self._index != torch.cuda.current_device():
            with torch.cuda.device(self._index):
                self(*operands)
            return
        if self._pointers is None:
            self._pointers = [place for place, x in enumerate(operands) if isinstance(x, torch.Tensor)]
        aligned = tuple([operands[place].data_ptr() % 16 == 0 for place in self._pointers])
        if binary := self._binaries.get(aligned):
            binary(*operands, *self.bound)
            return
        compiled = self.kernel[self.grid](*operands, *self.bound, **self.options)
        if compiled is not None:  # The interpreter compiles nothing.
            self._binaries[aligned] = compiled[self.grid]
