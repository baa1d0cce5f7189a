"""Where keys are split among programs, each writes its own result in fp32, and a second kernel weighs them.

Beside each row of a result goes the logarithm of its softmax's denominator, to base 2. Rows lie as in the
output. If only some tiles are split, they lie tile by tile, and `places` has their rows in the output, or -1.
"""

from collections.abc import Callable
from math import prod

import torch
import triton
import triton.language as tl

from .._launch import Launch

LOWEST_PEAK = tl.constexpr(-3e38)  # Of a row that has seen no key yet: -inf would make NaN.
# A merging program is one warp, which needs no barriers. It takes this many elements of the results: few, so
# that it ends soon, or more where there would be too many programs to start.
_SMALL_SHARE, _LARGE_SHARE = 512, 1024
_MOST_IN_SMALL_SHARES = 2**19


def plan_splits(
    device: torch.device, shape: tuple[int, ...], width: int, splits: int, placed: int | None, attend: Launch
) -> Callable[..., torch.Tensor]:
    """`attend` takes q, k, v, the output, the splits' results, logarithms and places, the scale and the
    number of keys.

    `shape` is the output's. `placed` is the number of rows in a split's result, if they have places.
    """
    rows, head_dim = placed or prod(shape[:-1]), shape[-1]
    merge = _plan_merge(device, rows, head_dim, width, splits)

    def whole(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        out = q.new_empty(shape)
        attend(q, k, v, out, None, None, None, scale, k.shape[1])
        return out

    def split(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float) -> torch.Tensor:
        out, results = q.new_empty(shape), q.new_empty((splits, rows, head_dim), dtype=torch.float32)
        logarithms = results.new_empty((splits, rows))
        places = q.new_empty(rows, dtype=torch.int32) if placed else None
        attend(q, k, v, out, results, logarithms, places, scale, k.shape[1])
        merge(results, logarithms, places, out)
        return out

    return whole if splits == 1 else split


def _plan_merge(device: torch.device, rows: int, head_dim: int, width: int, splits: int) -> Launch:
    padded = triton.next_power_of_2(splits)
    share = _SMALL_SHARE if rows * padded * width <= _MOST_IN_SMALL_SHARES else _LARGE_SHARE
    columns = min(width, share // padded)
    together = share // (padded * columns)
    grid = (triton.cdiv(rows, together), triton.cdiv(head_dim, columns))
    return Launch(_merge, device, grid, rows, splits, head_dim, together, padded, columns, num_warps=1)


@triton.jit
def reciprocal(total: tl.tensor) -> tl.tensor:
    """Of a denominator. A causal row may see no key of a split, and its result there is 0."""
    return 1 / (total + (total == 0).to(tl.float32))


@triton.jit(do_not_specialize=["rows", "splits"])
def _merge(
    results: tl.tensor,
    logarithms: tl.tensor,
    places: tl.tensor | None,
    out: tl.tensor,
    rows: tl.tensor,
    splits: tl.tensor,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    SPLITS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, None, :]
    split = tl.arange(0, SPLITS)[None, :, None]
    source, present = split.to(tl.int64) * rows + tl.minimum(row, rows - 1), split < splits
    values = tl.load(results + source * HEAD_DIM + column, present & (column < HEAD_DIM), other=0.0)
    logarithm = tl.load(logarithms + source, present, other=float("-inf"))
    if places is None:
        place = tl.where(row < rows, row, -1)
    else:
        place = tl.load(places + row, row < rows, other=-1).to(tl.int64)
    weights = tl.exp2(logarithm - tl.max(logarithm, 1, keep_dims=True))
    merged = tl.sum(values * weights, 1, keep_dims=True) / tl.sum(weights, 1, keep_dims=True)
    tl.store(out + place * HEAD_DIM + column, merged, (place >= 0) & (column < HEAD_DIM))
