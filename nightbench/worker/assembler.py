"""Inductor's first compile points Triton at torch's ptxas, for all that the process builds later.

A kernel's machine code would then depend on the rows before it, and on what was cached.
"""

import importlib.util
import os
from pathlib import Path


def keep_tritons_own(capability: tuple[int, int]) -> None:
    if capability >= (10, 0):
        return  # Triton's own may be too old for the card.
    spec = importlib.util.find_spec("triton")
    if spec and spec.origin and (own := Path(spec.origin).parent / "backends/nvidia/bin/ptxas").is_file():
        os.environ.setdefault("TRITON_PTXAS_PATH", str(own))
