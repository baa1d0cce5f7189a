"""How large a matrix's values are, overall and around each element. Rounding errors follow that."""

import functools
import math
from collections.abc import Callable, Iterator

import torch

from ..tensors import sampled

Block = tuple[slice, slice]

_BLOCK = 1 << 25  # elements; it bounds the memory that a comparison takes
_MASK_BELOW = -9000.0  # -1e4, -1e9 and finfo.min all stand for minus infinity
_MASK_FROM = 1e9  # 1e9, 1e10 and finfo.max stand for plus infinity, as in padded distances
_SAMPLED = 1 << 14
_FEWEST_IN_A_LINE = 16
_ALIKE = 4  # Rows within this factor of the whole count as being of its size.
_FINEST = 1 / 4096  # of the whole: the least size of a row, unless most values are smaller still


def blocks(shape: torch.Size) -> Iterator[Block]:
    rows, columns = shape
    height = max(1, _BLOCK // max(columns, 1))
    for row in range(0, rows, height):
        for column in range(0, columns, _BLOCK):
            yield slice(row, row + height), slice(column, column + _BLOCK)


class Scale:
    """Leaves out what is not finite, and any huge constant for masking, which would excuse every error."""

    def __init__(self, shape: torch.Size, count: int, piece: Callable[[Block], torch.Tensor]) -> None:
        self._shape, self._piece = shape, piece
        self.finite, lowest, highest = True, 0.0, 0.0
        for values in map(piece, blocks(shape)):
            values = values.abs() if values.is_complex() else values
            low, high = torch.stack(values.aminmax()).tolist()
            if not math.isfinite(low + high):
                self.finite, (low, high) = False, torch.stack(values.nan_to_num(0, 0, 0).aminmax()).tolist()
            lowest, highest = min(lowest, low), max(highest, high)
        self.constants = [x for x in (lowest, highest) if not _MASK_BELOW <= x < _MASK_FROM]
        squares = 0.0
        for block in blocks(shape):
            values, left_out = self._usable(block)
            squares += float(torch.linalg.vector_norm(values, dtype=torch.float64)) ** 2
            count -= left_out
        self.rms = math.sqrt(squares / count) if count else 0.0

    def by_line(self, block: Block) -> list[torch.Tensor]:
        """The root mean square of the nonzero values in each of the block's rows, and in each column."""
        (rows, _), (columns, _) = self._lines[0]
        return [rows[block[0]], columns[:, block[1]]]

    def local(self, block: Block, *, cancels: bool) -> list[torch.Tensor]:
        """Sizes for the rows and the columns. The lesser of an element's two is the size around it.

        A few values may be small by chance, and a whole row of a gradient by cancellation. Their errors are
        then as large as the others', so they count as being of the median size.
        """
        ((_, in_row), (_, in_column)), median = self._lines
        least = median if cancels else min(median, _FINEST * self.rms)
        counts = in_row[block[0]], in_column[:, block[1]]
        return [
            _ALIKE * size.clamp(min=least).where(count >= _FEWEST_IN_A_LINE, size.clamp(min=median))
            for size, count in zip(self.by_line(block), counts, strict=True)
        ]

    def in_large_lines(self, block: Block) -> torch.Tensor:
        """The size of each element, were the matrix a product of a size for each row and one for each column.

        An element near zero in a large row has that row's error, of which its column knows nothing. Geometric
        means tell a row that is large throughout from one that crosses a large column.
        """
        rows, columns, whole = self._mean_logarithms
        product = (rows[block[0], None] + columns[None, block[1]] - whole).exp()
        return product.minimum(torch.maximum(*self.by_line(block)))

    @functools.cached_property
    def _mean_logarithms(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        counts = [count.flatten() for _, count in self._lines[0]]
        sums = list(map(torch.zeros_like, counts))
        for block in blocks(self._shape):
            logarithms = self._usable(block)[0].abs().log().nan_to_num(0, 0, 0)
            for axis, lines in enumerate(block):
                sums[axis][lines] += logarithms.sum(1 - axis)
        whole = sums[0].sum() / counts[0].sum().clamp(min=1)
        rows, columns = (
            (total / n).where(n >= _FEWEST_IN_A_LINE, whole) for total, n in zip(sums, counts, strict=True)
        )
        return rows, columns, whole

    @functools.cached_property
    def _lines(self) -> tuple[list[tuple[torch.Tensor, torch.Tensor]], float]:
        sums: list[torch.Tensor] = []  # of squares and of nonzero values, by row and by column
        samples = []
        for block in blocks(self._shape):
            values, _ = self._usable(block)
            sums = sums or [values.new_zeros(2, size, dtype=torch.float64) for size in self._shape]
            for axis, (total, lines) in enumerate(zip(sums, block, strict=True)):
                total[0, lines] += torch.linalg.vector_norm(
                    values, dim=1 - axis, dtype=torch.float64
                ).square()
                total[1, lines] += values.count_nonzero(1 - axis)
            samples.append(sampled(values, _SAMPLED))
        sample = torch.cat(samples).abs()
        sample = sample[sample > 0]
        shaped = (sums[0][:, :, None], sums[1][:, None, :])
        found = [((squares / count.clamp(min=1)).sqrt(), count) for squares, count in shaped]
        return found, float(sample.median()) if len(sample) else 0.0

    def _usable(self, block: Block) -> tuple[torch.Tensor, int]:
        """The block as real floats, with zeros for what is left out, and how much that is."""
        values = self._piece(block)
        values = (
            values.abs() if values.is_complex() else values if values.is_floating_point() else values.double()
        )
        if self.finite and not self.constants:
            return values, 0
        left_out = ~values.isfinite()
        for constant in self.constants:
            left_out |= values == constant
        return values.masked_fill(left_out, 0), int(left_out.sum())
