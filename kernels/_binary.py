"""A compiled kernel whose arguments can be encoded once, and launched many times.

Triton's own launcher encodes every TMA descriptor at each launch, and asks the driver about every pointer.
Here it is given a signature in which descriptors are already encoded, and pointers are plain addresses.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.nvidia import driver as nvidia

from ._releases import why_portable

_NO_HOOKS = (None, None, None)


class Binary:
    def __init__(self, compiled: Any, grid: tuple[int, int, int], device_index: int | None) -> None:
        self.launch = compiled[grid]
        self.can_bind = why_portable(compiled.metadata.target.arch, triton.__version__) is None
        self._compiled, self._grid, self._device_index = compiled, grid, device_index

    def bind(self, arguments: Sequence[Any]) -> Callable[[], None]:
        """A function that launches on the current stream. It holds addresses, and keeps no tensor alive."""
        compiled, driver = self._compiled, triton.runtime.driver.active
        layouts = iter(compiled.metadata.tensordesc_meta or ())
        types, values = [], []
        for kind, x in zip(compiled.src.signature.values(), arguments, strict=True):
            if kind.startswith("tensordesc"):
                types += ["nvTmaDesc", *["i32"] * len(x.shape), *["i64"] * len(x.shape)]
                values += _encode(x, next(layouts))
            else:
                types.append(kind)
                values.append(x.data_ptr() if isinstance(x, torch.Tensor) else x)
        launcher = _plain_launcher(compiled, tuple(types))
        # The launcher's Python half only arranges the arguments of its C half, so it need run just once.
        arranged: list[Any] = []
        recorder = copy(launcher)
        recorder.launch = lambda *given: arranged.extend(given)
        recorder(*self._grid, 0, compiled.function, compiled.packed_metadata, *_NO_HOOKS, *values)
        launch, grid, rest = launcher.launch, self._grid, tuple(arranged[4:])
        current_stream, index = driver.get_current_stream, self._device_index
        return lambda: launch(*grid, current_stream(index), *rest)


@cache  # Making one loads a module, and many shapes share a compiled kernel, which Triton keeps anyway.
def _plain_launcher(compiled: Any, types: tuple[str, ...]) -> Any:
    source = SimpleNamespace(signature=dict(enumerate(types)))
    return triton.runtime.driver.active.launcher_cls(source, compiled.metadata._replace(tensordesc_meta=None))


def _encode(descriptor: Any, layout: Any) -> Any:
    """The tensor map, the shape and the strides. From 3.8 on, Triton ignores a third argument."""
    encode = nvidia.make_tensordesc_arg
    return encode(*(descriptor, layout, None)[: encode.__code__.co_argcount])
