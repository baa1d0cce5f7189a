"""What all implementations in a process share: torch's settings and functions, and clocks."""

import operator
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..errors import NightbenchError


class ProcessChanged(NightbenchError):
    """An implementation changed something that the others share. Only a new process undoes that."""


def interpreting() -> bool:
    return os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y")


def refuse_interpreter() -> None:
    if interpreting():
        raise NightbenchError("TRITON_INTERPRET is set, and the interpreter's times mean nothing")


def _rounds_float32(backend: str, operation: str, older_switch: Callable[[], bool]) -> Callable[[], bool]:
    """An older switch raises once the newer ones, of torch 2.9, have been used."""
    if precision := getattr(torch._C, "_get_fp32_precision_getter", None):
        return lambda: precision(backend, operation) in ("tf32", "bf16")
    return older_switch


def _flag(name: str) -> Callable[[], object]:
    read = operator.attrgetter(name)
    return read(torch) if callable(read(torch)) else lambda: read(torch)


_FLAGS = (
    *("is_grad_enabled", "is_anomaly_enabled", "are_deterministic_algorithms_enabled"),
    *(f"backends.cudnn.{name}" for name in ("enabled", "benchmark", "deterministic")),
    *(f"backends.cuda.{name}_sdp_enabled" for name in ("flash", "mem_efficient", "math", "cudnn")),
    *(f"backends.cuda.matmul.allow_{name}_reduced_precision_reduction" for name in ("fp16", "bf16")),
    *("backends.cuda.matmul.allow_fp16_accumulation", "backends.cuda.preferred_blas_library"),
    "backends.mkldnn.enabled",
)
_SETTINGS: dict[str, Callable[[], object]] = {
    "torch's matmul precision": _rounds_float32("cuda", "matmul", torch._C._get_cublas_allow_tf32),
    "torch's matmul precision on the CPU": _rounds_float32("mkldnn", "matmul", bool),
    "torch.backends.cudnn.allow_tf32": _rounds_float32("cuda", "conv", torch._C._get_cudnn_allow_tf32),
    "torch's default dtype": torch.get_default_dtype,
    "torch's number of threads": torch.get_num_threads,
    "torch's default device or function mode": torch._C._len_torch_function_stack,
    "torch's dispatch mode": torch._C._len_torch_dispatch_stack,
    "autocast": torch._C._is_any_autocast_enabled,
    "the flushing of denormals": lambda: sys.float_info.min / 2 == 0,
    "the current CUDA stream": lambda: torch.cuda.is_initialized() and torch._C._cuda_getCurrentRawStream(-1),
    **{f"torch.{name}": _flag(name) for name in _FLAGS},
}
_NAMESPACES: dict[str, Any] = {
    "time": time,
    "torch": torch,
    **{
        f"torch.{name}": operator.attrgetter(name)(torch)
        for name in ("Tensor", "nn", "nn.functional", "linalg", "fft", "special", "autograd", "cuda.Event")
    },
}
_LAYERS = [layer for layer in vars(torch.nn).values() if isinstance(layer, type) and "forward" in vars(layer)]
_forward_of = operator.attrgetter("forward")


class ProcessState:
    """A snapshot that is cheap enough to be compared after every call."""

    def __init__(self) -> None:
        self._settings = [read() for read in _SETTINGS.values()]
        self._note_functions()

    def refuse_changes(self) -> None:
        for (name, read), before in zip(_SETTINGS.items(), self._settings, strict=True):
            if read() != before:
                cure = "restore it, or set it at the top of the file"
                raise ProcessChanged(f"it changed {name} for every side; {cure}")
        for name, _ in self._replaced():
            raise ProcessChanged(f"it replaced {name} for every side; restore it, or call its own directly")

    def refuse_replaced_functions(self) -> None:
        """For a file that has just loaded. It may choose settings, and installed packages may patch torch."""
        for name, function in self._replaced():
            file = _file_of(function)
            if function and ("-packages/" not in file or file.startswith(torch.__path__[0] + "/")):
                raise ProcessChanged(
                    f"importing it replaces {name}, also for the baselines and the reference; "
                    "restore that after the import, and call the replacement directly"
                )

    def _note_functions(self) -> None:
        self._names = [dict(vars(space)) for space in _NAMESPACES.values()]
        self._forwards = list(map(_forward_of, _LAYERS))
        self._kernels = set(torch.library._impls)

    def _replaced(self) -> Iterator[tuple[str, object]]:
        if (
            list(map(vars, _NAMESPACES.values())) == self._names
            and list(map(_forward_of, _LAYERS)) == self._forwards
            and len(torch.library._impls) == len(self._kernels)
        ):
            return
        for (prefix, space), before in zip(_NAMESPACES.items(), self._names, strict=True):
            for name, new in list(vars(space).items()):
                inherited = getattr(space.__base__, name, None) if isinstance(space, type) else None
                old = before.get(name, inherited)
                # torch.Storage follows the default dtype.
                if (
                    callable(old)
                    and new is not old
                    and name != "Storage"
                    and not _is_torchs_wrapper(new, old)
                ):
                    yield f"{prefix}.{name}", new
        for layer, old in zip(_LAYERS, self._forwards, strict=True):
            if _forward_of(layer) is not old:
                yield f"torch.nn.{layer.__name__}.forward", _forward_of(layer)
        for kernel in sorted(torch.library._impls - self._kernels):
            if kernel.startswith("aten/") and kernel.endswith(("/CPU", "/CUDA")):
                yield f"torch's kernel {kernel}", None
        self._note_functions()  # A lazy import has added a name.


def _file_of(function: object) -> str:
    return str(getattr(getattr(function, "__code__", None), "co_filename", ""))


def _is_torchs_wrapper(new: object, old: object) -> bool:
    """Importing the compiler wraps a few functions."""
    return getattr(new, "__wrapped__", None) is old and _file_of(new).startswith(torch.__path__[0] + "/")
