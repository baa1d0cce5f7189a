"""Device code: how the persistent programs of a matrix product share its work.

A job is a tile of the output. Where the last wave would leave programs idle, its tiles are split along K, and
a job is one split. Such a job is its program's last, and leaves its sums in fp32.

An FP8 tile may have two parts, from different blocks of scales.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .mainloop import moved_inside, tile_place


class Jobs(NamedTuple):
    m: tl.tensor
    n: tl.tensor
    down: tl.tensor  # tiles along wgmma's M axis
    across: tl.tensor
    band: tl.tensor
    steps: tl.tensor  # along K
    whole: tl.tensor  # the tiles that are not split
    splits: tl.tensor  # of each of the others


class Job(NamedTuple):
    row: tl.tensor
    first_column: tl.tensor
    second_column: tl.tensor
    begin: tl.tensor  # the first step
    steps: tl.tensor


@triton.jit
def count_jobs(jobs: Jobs) -> tl.tensor:
    return jobs.whole + (jobs.down * jobs.across - jobs.whole) * jobs.splits


@triton.jit
def locate(
    number: tl.tensor,
    jobs: Jobs,
    HEIGHT: tl.constexpr,
    FIRST: tl.constexpr,
    SECOND: tl.constexpr,
    SWAPPED: tl.constexpr,
    SPLIT: tl.constexpr,
    inverse: "tl.tensor | None" = None,
) -> Job:
    """Without `SPLIT`, every tile is known to be whole.

    The schedule's `inverse` saves two divisions, which would put off the first load by 0.3 us.
    """
    tile, begin, end = number, 0, jobs.steps
    if SPLIT and number >= jobs.whole:
        rest = jobs.down * jobs.across - jobs.whole
        split = (number - jobs.whole) // rest
        tile -= split * rest
        begin, end = split * jobs.steps // jobs.splits, (split + 1) * jobs.steps // jobs.splits
    if inverse is not None:
        column = tile * inverse >> 16
        row = tile - column * jobs.down
    else:
        row, column = tile_place(tile, jobs.down, jobs.across, jobs.band)
    if SECOND == FIRST:
        first, second = 2 * column * FIRST, (2 * column + 1) * FIRST
    else:
        # All first parts lie before all second ones, so that each starts at a multiple of its width.
        first, second = column * FIRST, jobs.across * FIRST + column * SECOND
    row *= HEIGHT
    if SWAPPED:
        first, second = moved_inside(first, jobs.m, FIRST), moved_inside(second, jobs.m, SECOND)
    else:
        row = moved_inside(row, jobs.m, HEIGHT)
        if SECOND > 0:  # A second part that lies wholly outside repeats the last columns.
            second = tl.minimum(second, (jobs.n - 1) // SECOND * SECOND)
        elif FIRST & FIRST - 1:  # Such widths seldom divide N.
            first = moved_inside(first, tl.cdiv(jobs.n, 16) * 16, FIRST)
    return Job(row, first, second, begin, end - begin)
