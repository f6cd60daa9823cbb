"""The kernels in numpy. They define what the compiled ones must compute."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpkit.arrays import Array, Matrix, csr, first_in_rows, offsets_of, ranges, reduce_rows


class Kernels:
    is_compiled = False

    def run(self, kernel: Callable[..., None], size: int, entries: int, *arguments: Any) -> None:
        """Call `kernel(start, stop, *arguments)` so as to cover `range(size)`, which has `entries` of work."""
        kernel(0, size, *arguments)

    def affine(self, matrix: Matrix, x: Array, scale: float = 1.0, shift: Array | None = None) -> Array:
        """`shift + scale * matrix @ x`."""
        result: Array = scale * (matrix @ x)
        return result if shift is None else shift + result

    def backup(
        self, offsets: Array, matrix: Matrix, x: Array, scale: float, rewards: Array, fixed: Array
    ) -> tuple[Array, Array]:
        """Each state's best `rewards + scale * matrix @ x` and the first row with it, or `fixed` and -1."""
        q = self.affine(matrix, x, scale, rewards)
        best = self.best(offsets, q, fixed)
        return best, self.first_at_least(offsets, q, best)

    def best(self, offsets: Array, q: Array, empty: float | Array) -> Array:
        return reduce_rows(np.maximum, q, offsets, empty)

    def first_at_least(self, offsets: Array, q: Array, floor: Array) -> Array:
        """Each state's first row whose `q` reaches the state's floor, or -1."""
        return first_in_rows(q >= np.repeat(floor, np.diff(offsets)), offsets)

    def select(self, matrix: Matrix, rows: Array) -> Matrix:
        """These rows of the matrix, where -1 gives an empty one."""
        counts = np.where(rows >= 0, matrix.indptr[rows + 1] - matrix.indptr[rows], 0)
        entries = ranges(matrix.indptr[rows], counts)
        return csr(matrix.data[entries], matrix.indices[entries], offsets_of(counts), matrix.shape[1])

    def differences(self, offsets: Array, matrix: Matrix, x: Array) -> tuple[Array, Array]:
        """By row, the mean of `x[next state] - x[own state]`, and the mean of its magnitude."""
        terms = matrix.data * (x[matrix.indices] - np.repeat(x, np.diff(matrix.indptr[offsets])))
        return reduce_rows(np.add, terms, matrix.indptr, 0), reduce_rows(np.add, np.abs(terms), matrix.indptr, 0)
