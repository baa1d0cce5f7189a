"""Where keys are split among programs, each writes its own result in fp32, and a second kernel weighs them.

Beside each row of a result goes the logarithm of its softmax's denominator, to base 2.
"""

from collections.abc import Callable
from math import prod

import torch
import triton
import triton.language as tl

from .._launch import Launch

LOWEST_PEAK = tl.constexpr(-3e38)  # Of a row that has seen no key yet: -inf would make NaN.


def plan_splits(
    device: torch.device, shape: tuple[int, ...], width: int, splits: int, attend: Launch
) -> Callable[..., torch.Tensor]:
    """`attend` takes q, k, v, the result, its logarithms and the scale. `shape` is the result's."""
    rows, padded = prod(shape[:-1]), triton.next_power_of_2(splits)
    together = max(1, 16 // padded)
    merge = Launch(
        _merge, device, triton.cdiv(rows, together), rows, splits, shape[-1], together, padded, width
    )

    def whole(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        out = q.new_empty(shape)
        attend(q, k, v, out, None, scale)
        return out

    def split(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        out, results = q.new_empty(shape), q.new_empty((splits, *shape), dtype=torch.float32)
        logarithms = results.new_empty((splits, rows))
        attend(q, k, v, results, logarithms, scale)
        merge(results, logarithms, out)
        return out

    return whole if splits == 1 else split


@triton.jit
def reciprocal(total: tl.tensor) -> tl.tensor:
    """Of a denominator. A causal row may see no key of a split, and its result there is 0."""
    return 1 / (total + (total == 0).to(tl.float32))


@triton.jit(do_not_specialize=["rows", "splits"])
def _merge(
    results: tl.tensor,
    logarithms: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    splits: tl.tensor,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    SPLITS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None, None]
    split, column = tl.arange(0, SPLITS)[None, :, None], tl.arange(0, WIDTH)[None, None, :]
    place, present = split.to(tl.int64) * rows + tl.minimum(row, rows - 1), split < splits
    values = tl.load(results + place * HEAD_DIM + column, present & (column < HEAD_DIM), other=0.0)
    logarithm = tl.load(logarithms + place, present, other=float("-inf"))
    weights = tl.exp2(logarithm - tl.max(logarithm, 1, keep_dims=True))
    merged = tl.sum(values * weights, 1, keep_dims=True) / tl.sum(weights, 1, keep_dims=True)
    tl.store(out + row * HEAD_DIM + column, merged, (row < rows) & (column < HEAD_DIM))
