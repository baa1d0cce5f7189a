"""Settings of the whole process that decide whether a time means anything."""

import os

import torch

from ..errors import NightbenchError


class ProcessChanged(NightbenchError):
    """An implementation changed something that the others share. Only a new process undoes that."""


def interpreting() -> bool:
    return os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y")


def refuse_interpreter() -> None:
    if interpreting():
        raise NightbenchError("TRITON_INTERPRET is set, and the interpreter's times mean nothing")


def matmul_precision() -> object:
    matmul = torch.backends.cuda.matmul
    # The older switch raises once the newer one has been used.
    tf32 = matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    return tf32, matmul.allow_fp16_reduced_precision_reduction, matmul.allow_bf16_reduced_precision_reduction


def refuse_changed_precision(before: object) -> None:
    if matmul_precision() != before:
        raise ProcessChanged(
            "it changed torch's matmul precision for every side; restore it, or set it at the top of the file"
        )
