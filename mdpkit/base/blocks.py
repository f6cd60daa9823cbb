"""A sparse matrix in which many rows repeat one pattern, so that it is stored only once.

Suppose that demand changes the stock, and leaves the 100 values of some other variables alone. The
matrix from stock to stock is then the same for each of those. It is kept once, as a *block* of
*width* 100, and is applied to a dense table of values with 100 columns. Up to the order of rows and
columns, this is the Kronecker product of that matrix with an identity matrix.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    freeze,
    freeze_matrix,
    index_type,
    looked_up,
    offsets_of,
    ranges,
)


class Block(NamedTuple):
    """The sizes of a small matrix, and how many copies of it there are."""

    n_rows: int
    n_columns: int
    width: int


@dataclass(frozen=True, eq=False)
class BlockLayout:
    """How some stored rows, block after block, stand for many more.

    Within a block, copy `p` of the stored row `r` is the row `r * width + p`. A stored entry holds
    a position `i` in `links`, and in copy `p` it leads to the column `links[i + p]`.
    """

    blocks: tuple[Block, ...]
    links: Array

    @cached_property
    def starts(self) -> tuple[Array, Array, Array]:
        """Where each block starts among the stored rows, among all rows, and among the links."""
        n_rows, n_columns, widths = np.array(self.blocks, np.int64).T
        return offsets_of(n_rows), offsets_of(n_rows * widths), offsets_of(n_columns * widths)

    @property
    def n_rows(self) -> int:
        """The number of rows, counting every copy."""
        return int(self.starts[1][-1])

    @cached_property
    def stored_widths(self) -> Array:
        """The number of copies of each stored row."""
        return np.repeat([each.width for each in self.blocks], np.diff(self.starts[0]))

    def spans(self) -> Iterator[tuple[Block, slice, slice, slice]]:
        """Yield each block, with its part of the stored rows, of all rows, and of the links."""
        for k, block in enumerate(self.blocks):
            stored, rows, links = (slice(int(each[k]), int(each[k + 1])) for each in self.starts)
            yield block, stored, rows, links

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """Return the stored row of which each of these rows is a copy, and which copy it is."""
        if len(self.blocks) == 1:
            return np.divmod(rows, self.blocks[0].width)
        first_stored, first_rows, _ = self.starts
        owners = np.searchsorted(first_rows, rows, side="right") - 1
        widths = np.array([each.width for each in self.blocks])[owners]
        within, copies = np.divmod(rows - first_rows[owners], widths)
        return first_stored[owners] + within, copies

    def entries(self, offsets: Array, positions: Array, rows: Array) -> tuple[Array, Array, Array]:
        """For some rows, return their offsets, their stored entries and those entries' columns.

        `offsets` and `positions` are the stored rows, as a ragged array.
        """
        stored, copies = self.locate(rows)
        counts = offsets[stored + 1] - offsets[stored]
        entries = ranges(offsets[stored], counts)
        columns = self.links.take(positions.take(entries) + np.repeat(copies, counts))
        return offsets_of(counts), entries, columns


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """A matrix of blocks, with the parts of a scipy matrix's interface that factors need.

    Attributes:
        stored: Each block's rows, once. Its columns are positions in `layout.links`.
        layout: How those stand for all the rows.
        n_columns: The number of columns.
    """

    stored: Matrix
    layout: BlockLayout
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.layout.n_rows, self.n_columns

    @cached_property
    def nnz(self) -> int:
        """The number of entries, counting every copy."""
        return int(np.diff(self.stored.indptr) @ self.layout.stored_widths)

    @cached_property
    def _small_matrices(self) -> list[Matrix]:
        """Each block as a matrix of its own."""
        matrices = []
        for block, stored, _, links in self.layout.spans():
            part = self.stored[stored]
            columns = (part.indices - links.start) // block.width
            matrices.append(csr(part.data, columns, part.indptr, block.n_columns))
        return matrices

    def __matmul__(self, values: Array) -> Array:
        linked = values.take(self.layout.links)
        products = [
            (small @ linked[links].reshape(-1, block.width)).ravel()
            for small, (block, _, _, links) in zip(
                self._small_matrices, self.layout.spans(), strict=True
            )
        ]
        return products[0] if len(products) == 1 else np.concatenate(products)

    def inflow(self, weights: Array) -> Array:
        """Return `weights @ self`."""
        products = [
            (small.T @ weights[rows].reshape(-1, block.width)).ravel()
            for small, (block, _, rows, _) in zip(
                self._small_matrices, self.layout.spans(), strict=True
            )
        ]
        return np.bincount(self.layout.links, np.concatenate(products), self.n_columns)

    def __getitem__(self, rows: Array) -> Matrix:
        """Return these rows as a plain matrix, in which a row may have a column twice."""
        stored = self.stored
        offsets, entries, columns = self.layout.entries(stored.indptr, stored.indices, rows)
        return csr(stored.data.take(entries), columns, offsets, self.n_columns)


class BlockRows:
    """Some rows of a `BlockMatrix`, in the order in which a product with them is fastest.

    Attributes:
        positions: Where each one in that order stands among `rows`.
        stored_rows: The stored row that it is a copy of.
        copies: Which copy it is.
    """

    def __init__(self, matrix: BlockMatrix, rows: Array) -> None:
        self.matrix = matrix
        self.rows = rows
        # Sorting each row with its position in its low bits is much faster than `argsort`.
        n_bits = len(rows).bit_length()
        packed = np.sort((rows.astype(np.int64) << n_bits) + np.arange(len(rows)))
        self.positions = (packed & (2**n_bits - 1)).astype(index_type(len(rows)))
        ordered = (packed >> n_bits).astype(index_type(matrix.shape[0]))
        self.stored_rows, self.copies = matrix.layout.locate(ordered)


Factor: TypeAlias = Matrix | BlockMatrix
"""One of the matrices whose product is a model's transition matrix."""


def stored_part(factor: Factor) -> Matrix:
    """Return each distinct row of a factor once. Only its numbers and row lengths mean anything."""
    return factor.stored if isinstance(factor, BlockMatrix) else factor


def n_stored(factor: Factor) -> int:
    """Return how many entries' worth of memory a factor takes."""
    if isinstance(factor, BlockMatrix):
        return int(factor.stored.nnz) + len(factor.layout.links)
    return int(factor.nnz)


def for_every_row(factor: Factor, by_stored_row: Array) -> Array:
    """Return a new array with an item for each row, given one for each row of `stored_part`."""
    if isinstance(factor, BlockMatrix):
        return np.repeat(by_stored_row, factor.layout.stored_widths)
    return by_stored_row.copy()


def written_out(factor: Factor) -> Matrix:
    """Return a factor as a plain matrix."""
    return factor[np.arange(factor.shape[0])] if isinstance(factor, BlockMatrix) else factor


def inflow(factor: Factor, weights: Array) -> Array:
    """Return `weights @ factor`: where weights on its rows go."""
    if isinstance(factor, BlockMatrix):
        return factor.inflow(weights)
    return np.asarray(factor.T @ weights)


def pattern(factor: Factor) -> Factor:
    """Return the factor with 1 in place of every entry."""
    stored = stored_part(factor)
    ones = csr(np.ones(stored.nnz), stored.indices, stored.indptr, stored.shape[1])
    return replace(factor, stored=ones) if isinstance(factor, BlockMatrix) else ones


def renumbered(factor: Factor, new_columns: Array, n_columns: int) -> Factor:
    """Return the factor with column `j` moved to `new_columns[j]`. Entries are not added up."""
    new_columns = new_columns.astype(index_type(n_columns), copy=False)
    if isinstance(factor, BlockMatrix):
        layout = replace(factor.layout, links=new_columns.take(factor.layout.links))
        return BlockMatrix(factor.stored, layout, n_columns)
    return csr(factor.data, looked_up(new_columns, factor.indices), factor.indptr, n_columns)


def frozen(factor: Factor) -> Factor:
    """Make the factor's arrays read-only, and return it."""
    freeze_matrix(stored_part(factor))
    if isinstance(factor, BlockMatrix):
        freeze(factor.layout.links)
    return factor
