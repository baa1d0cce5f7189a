"""Matrices as the tensor memory accelerator (TMA) wants them: every row starts on a 16-byte boundary."""

import torch
from triton.tools.tensor_descriptor import TensorDescriptor

_ROW_ALIGNMENT = 8  # 16 bytes of 16-bit elements
_LONGEST_SIDE = 2**30  # TMA coordinates are 32-bit, and are rounded up to whole tiles


def check_matrices(function: str, **operands: torch.Tensor) -> None:
    for name, matrix in operands.items():
        shape = matrix.shape
        if len(shape) != 2:
            raise ValueError(f"{function}: {name} must be a matrix, but has shape {tuple(shape)}")
        if max(shape) > _LONGEST_SIDE:
            raise ValueError(f"{function}: no side may exceed 2**30, but {name} has shape {tuple(shape)}")
        if matrix.stride(1) != 1 and shape[0] > 0 and shape[1] > 1:
            raise ValueError(f"{function}: {name} must be row-major, but has strides {matrix.stride()}")


def empty_aligned(like: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """An uninitialised matrix, with its rows padded where TMA needs that."""
    if padding := -columns % _ROW_ALIGNMENT:
        return like.new_empty((rows, columns + padding))[:, :columns]
    return like.new_empty((rows, columns))


def tiled(matrix: torch.Tensor, block_rows: int, block_columns: int) -> TensorDescriptor:
    """A descriptor of `matrix`, or of an aligned copy. Past its edges, loads give 0 and stores vanish."""
    rows, columns = matrix.shape
    pitch = matrix.stride(0)
    if pitch % _ROW_ALIGNMENT or pitch < columns or matrix.data_ptr() % 16:
        matrix = empty_aligned(matrix, rows, columns).copy_(matrix)
        pitch = matrix.stride(0)
    return TensorDescriptor(matrix, [rows, columns], [pitch, 1], [block_rows, block_columns])
