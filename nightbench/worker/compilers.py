"""Imports the JIT compilers while a worker waits for its turn, which spares its first row seconds.

Nothing here compiles, or opens CUDA.
"""

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

_INDUCTOR = "torch._inductor.compile_fx"
# For each, the functions that hash its installation once in a process.
_KEYS = {
    "triton": (("triton.runtime.cache", "triton_key"), ("triton.runtime.build", "platform_key")),
    _INDUCTOR: (("torch._inductor.codecache", "torch_key"),),
}
_THEIR_VARIABLES = ("TORCH", "TRITON", "INDUCTOR")
_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"


def preload(names: Sequence[str]) -> None:
    if _INDUCTOR in names:
        # Its pool takes seconds to start, by when a row would be timed. Warm caches need no pool.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    before = os.environ.get(_ASK_NVML)
    os.environ[_ASK_NVML] = "1"  # Inductor asks whether there is a GPU, which would start CUDA's driver.
    for name in names:
        importlib.import_module(name)
        for module, function in _KEYS[name]:
            with contextlib.suppress(ImportError, AttributeError):  # They move between releases.
                getattr(importlib.import_module(module), function)()
    del os.environ[_ASK_NVML]
    if before is not None:
        os.environ[_ASK_NVML] = before
    if torch.cuda.is_initialized():
        sys.exit("importing a compiler opened CUDA")  # It would be a neighbour of the worker that is timed.


def keep_one_assembler(capability: tuple[int, int]) -> None:
    """Inductor's first compile points Triton at torch's ptxas, for all that the process builds later.

    A kernel's machine code would then depend on the rows before it, and on what was cached.
    """
    if capability >= (10, 0):
        return  # Triton's own may be too old for the card.
    spec = importlib.util.find_spec("triton")
    if spec and spec.origin and (own := Path(spec.origin).parent / "backends/nvidia/bin/ptxas").is_file():
        os.environ.setdefault("TRITON_PTXAS_PATH", str(own))


class Usage:
    """Which compilers a benchmark has imported, and would have found the same had they come before it."""

    def __init__(self) -> None:
        self._environment, self._path = dict(os.environ), list(sys.path)
        self._configured = False

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """Inductor reads variables of many names as it is imported, and a file may set them at its top."""
        before = dict(os.environ)
        yield
        self._configured |= bool(_changed_since(before))

    def preloadable(self) -> list[str]:
        if self._configured or any(
            name.startswith(_THEIR_VARIABLES) for name in _changed_since(self._environment)
        ):
            return []
        return [name for name in _KEYS if name in sys.modules and self._is_first_on_path(name)]

    def _is_first_on_path(self, name: str) -> bool:
        package = name.partition(".")[0]
        found = importlib.machinery.PathFinder.find_spec(package, self._path)
        return found is not None and found.origin == getattr(sys.modules[package], "__file__", None)


def _changed_since(before: dict[str, str]) -> set[str]:
    """Other than those that Inductor sets by itself."""
    names = {name for name, _ in before.items() ^ os.environ.items()}
    return names - {"TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TRITON_PTXAS_PATH"}
