"""Where the kernels' tests run: on a card, in Triton's interpreter, or compiled for a card that is absent."""

import os
import subprocess
import tempfile

import pytest
import torch
import triton

from nightbench.kernels._gpu import Gpu

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
ON_A_CARD_OR_INTERPRETED = [] if INTERPRETED else [pytest.mark.gpu]
# The interpreter's bf16 arithmetic is wrong.
HALVES = [torch.float16] if INTERPRETED else [torch.float16, torch.bfloat16]

# Ampere is held to the shared memory of its smallest cards.
AMPERE = Gpu(arch=80, multiprocessors=108, shared_bytes=99 * 1024)
HOPPER = Gpu(arch=90, multiprocessors=132, shared_bytes=227 * 1024)
BLACKWELL = Gpu(arch=100, multiprocessors=148, shared_bytes=227 * 1024)


def machine_code(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-sass", file.name], text=True)
