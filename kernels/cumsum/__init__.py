"""Running sums along rows, in either direction: `row_cumsum`."""
