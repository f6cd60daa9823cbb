"""Array idioms that numpy lacks, mostly for ragged arrays.

A ragged array has rows of different lengths, such as the actions of each state. As in a compressed
sparse row (CSR) matrix, it is held as one flat array of items and one of offsets, and row `i` is
`items[offsets[i]:offsets[i + 1]]`. Most examples below use the rows [5, 7], [] and [9], whose items
are [5, 7, 9] and whose offsets are [0, 2, 2, 3].
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

# A saved policy is used where there is no scipy, so only `csr` imports that.
if TYPE_CHECKING:
    from scipy.sparse import csr_array

    Matrix: TypeAlias = csr_array
else:
    Matrix = Any

EPSILON = float(np.finfo(np.float64).eps)
"""The gap between 1 and the next larger 64-bit float."""
UNIT_ROUNDOFF = EPSILON / 2
"""The largest relative error of one operation on 64-bit floats."""
PIECE = 2**16
"""The number of rows on which an expression is evaluated at once."""

_ITEMS_IN_CACHE = 2**15
_MANY_ROWS = 5_000
_MOST_SPARE_ITEMS = 2**28
_LEAST_TELLING_SHARE = 1 / 64
"""Less of a `GrowingArray` array than this says too little about its final size."""


def index_type(largest: int) -> type[np.signedinteger[Any]]:
    """The type for indices up to `largest`: 32 bits where they fit, which halves their memory."""
    return np.int32 if largest < 2**31 else np.int64


def pieces(size: int) -> Iterator[slice]:
    """Cut `range(size)` into slices so short that arithmetic on them stays in the cache."""
    return (slice(start, start + _ITEMS_IN_CACHE) for start in range(0, size, _ITEMS_IN_CACHE))


def is_one_piece(size: int) -> bool:
    """Whether `pieces` would leave `range(size)` whole."""
    return size <= _ITEMS_IN_CACHE


def offsets_of(counts: Array, dtype: DTypeLike = np.int64) -> Array:
    """From the length of each row, find where each starts and where the last one ends.

    >>> offsets_of(np.array([2, 0, 1]))
    array([0, 2, 2, 3])
    """
    offsets = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts, dtype=dtype, out=offsets[1:])
    return offsets


def row_pieces(offsets: Array) -> Iterator[tuple[slice, slice, Array]]:
    """Cut a ragged array into runs of rows. Yield their slice, their items', and their own offsets.

    Work that goes a run at a time needs no temporary array as long as the whole.

    >>> list(row_pieces(np.array([0, 2, 2, 3])))
    [(slice(0, 3, None), slice(0, 3, None), array([0, 2, 2, 3]))]
    """
    for piece in pieces(len(offsets) - 1):
        edges = offsets[piece.start : piece.stop + 1]
        rows = slice(piece.start, piece.start + len(edges) - 1)
        yield rows, slice(int(edges[0]), int(edges[-1])), edges - edges[0]


def lengths_of(offsets: Array) -> Array:
    """The length of each row. On a small array, `np.diff` takes several times as long.

    >>> lengths_of(np.array([0, 2, 2, 3]))
    array([2, 0, 1])
    """
    return np.subtract(offsets[1:], offsets[:-1])


def owners_of(offsets: Array) -> Array:
    """The row that each item belongs to.

    >>> owners_of(np.array([0, 2, 2, 3]))
    array([0, 0, 2], dtype=int32)
    """
    n_rows = len(offsets) - 1
    return np.arange(n_rows, dtype=index_type(n_rows)).repeat(lengths_of(offsets))


def ranges(starts: Array, counts: Array) -> Array:
    """Join the ranges from each `start` to `start + count`. This picks the items of some rows.

    >>> ranges(starts=np.array([10, 4]), counts=np.array([3, 2]))
    array([10, 11, 12,  4,  5])
    """
    offsets = offsets_of(counts)
    joined: Array = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
    return joined


def reduce_rows(operation: np.ufunc, items: Array, offsets: Array, empty: Any) -> Array:
    """Reduce the items of each row. A row without any gives `empty`, which may differ by row.

    >>> reduce_rows(np.maximum, np.array([5, 7, 9]), np.array([0, 2, 2, 3]), empty=-1)
    array([ 7, -1,  9])
    """
    has_items = offsets[1:] > offsets[:-1]
    if len(items) and has_items.all():
        return operation.reduceat(items, offsets[:-1], dtype=items.dtype)
    result = np.full(len(has_items), empty, dtype=items.dtype)
    if len(items):
        result[has_items] = operation.reduceat(items, offsets[:-1][has_items])
    return result


def sum_rows(items: Array, offsets: Array) -> Array:
    """The sum of each row of floats.

    >>> sum_rows(np.array([5.0, 7.0, 9.0]), np.array([0, 2, 2, 3]))
    array([12.,  0.,  9.])
    """
    if len(offsets) < _MANY_ROWS:
        return reduce_rows(np.add, items, offsets, 0.0)
    # On many short rows, a product with a matrix is several times faster than `reduceat`.
    one_column = csr(items, np.zeros(len(items), np.int32), offsets, 1)
    return np.asarray(one_column @ np.ones(1))


def any_in_rows(chosen: Array, offsets: Array) -> Array:
    """Whether each row has a true item.

    >>> any_in_rows(np.array([False, True, False]), np.array([0, 2, 2, 3]))
    array([ True, False, False])
    """
    if not is_one_piece(len(offsets) - 1):
        return np.concatenate(
            [any_in_rows(chosen[run], own) for _, run, own in row_pieces(offsets)]
        )
    chosen_before_row = offsets_of(chosen, index_type(len(chosen)))[offsets]
    return np.greater(chosen_before_row[1:], chosen_before_row[:-1])


def first_in_rows(chosen: Array, offsets: Array) -> Array:
    """The position in the flat array of each row's first true item, or -1 if it has none.

    >>> first_in_rows(np.array([False, True, True]), np.array([0, 2, 2, 3]))
    array([ 1, -1,  2])
    """
    if not is_one_piece(len(offsets) - 1):
        result = np.empty(len(offsets) - 1, np.int64)
        for rows, items, own_offsets in row_pieces(offsets):
            own = first_in_rows(chosen[items], own_offsets)
            result[rows] = np.where(own >= 0, items.start + own, -1)
        return result
    positions = np.concatenate([chosen.nonzero()[0], [len(chosen)]])
    first = positions.take(offsets_of(chosen, index_type(len(chosen))).take(offsets[:-1]))
    return np.where(first < offsets[1:], first, -1)


def sorted_set(items: Array) -> Array:
    """The same as `np.unique`, whose hashing is several times slower on large arrays of integers.

    >>> sorted_set(np.array([9, 5, 9]))
    array([5, 9])
    """
    ordered = np.sort(items)
    if not len(ordered):
        return ordered
    is_first: Array = np.append(True, ordered[1:] != ordered[:-1])
    return ordered[is_first]


def distinct(items: Array) -> tuple[Array, Array]:
    """The sorted distinct items, and each item's index among them.

    >>> distinct(np.array([9, 5, 9]))
    (array([5, 9]), array([1, 0, 1], dtype=int32))
    """
    if items.dtype.kind == "i" and len(items):
        low, high = int(items.min()), int(items.max())
        is_dense = high - low < 4 * len(items) + 1024
        if is_dense:
            return _distinct_without_sorting(items, low, high)
    return np.unique(items, return_inverse=True)


def ticked(indices: Array, size: int) -> Array:
    """A mask of this size that is true at these indices, which are never all widened at once.

    >>> ticked(np.array([2, 0, 2]), size=4)
    array([ True, False,  True, False])
    """
    mask = np.zeros(size, bool)
    for piece in pieces(len(indices)):
        mask[indices[piece].astype(np.intp, copy=False)] = True
    return mask


def _distinct_without_sorting(items: Array, low: int, high: int) -> tuple[Array, Array]:
    """Tick off the items in a table of all integers from `low` to `high`."""
    shifted = items - low if low else items
    is_present = ticked(shifted, high - low + 1)
    if is_present.all():
        return np.arange(low, high + 1, dtype=items.dtype), shifted
    found = np.empty(np.count_nonzero(is_present), items.dtype)
    ranks, count = np.empty(len(is_present), index_type(len(found))), 0
    for piece in pieces(len(is_present)):
        own = np.flatnonzero(is_present[piece])
        ranks[piece][own] = np.arange(count, count + len(own), dtype=ranks.dtype)
        found[count : count + len(own)] = own + (low + piece.start)
        count += len(own)
    return found, looked_up(ranks, shifted)


def looked_up(table: Array, indices: Array) -> Array:
    """`table[indices]`, without the copy of all the indices in 64 bits that numpy would make.

    >>> looked_up(np.array([5, 7, 9]), np.array([2, 0]))
    array([9, 5])
    """
    result = np.empty(len(indices), table.dtype)
    for piece in pieces(len(indices)):
        result[piece] = table.take(indices[piece])
    return result


def distinct_rows(columns: Sequence[Array], size: int) -> tuple[Array, Array]:
    """Group the equal rows of a table that has `size` rows and is given by its columns.

    Return the index of one row from each group, with the groups in lexicographic order, and the
    group of each row. A column of one item stands for a constant.

    >>> distinct_rows([np.array([1, 0, 1]), np.array([8, 9, 8])], size=3)
    (array([1, 2]), array([1, 0, 1]))
    """
    groups = np.zeros(size, np.int64)
    n_groups = min(size, 1)
    for column in columns:
        if len(column) > 1:
            items, codes = distinct(column)
            combinations, groups = distinct(groups.astype(np.int64) * len(items) + codes)
            n_groups = len(combinations)
    examples = np.empty(n_groups, np.int64)
    examples[groups] = np.arange(size)
    return examples, groups


def positions_in(ordered: Array, items: Array) -> Array:
    """Each item's position in a sorted array of distinct items, or -1 if it is not there.

    >>> positions_in(np.array([5, 7, 9]), np.array([9, 6, 5]))
    array([ 2, -1,  0])
    """
    if not len(ordered):
        return np.full(len(items), -1)
    last = len(ordered) - 1
    are_integers = ordered.dtype.kind == items.dtype.kind == "i"
    if are_integers and ordered[0] == 0 and ordered[last] == last:
        # Every integer stands at its own position, so there is nothing to search for.
        return np.where((items >= 0) & (items < len(ordered)), items, np.int64(-1))
    positions = np.minimum(np.searchsorted(ordered, items), last)
    return np.where(ordered[positions] == items, positions, -1)


def csr(data: Array, columns: Array, offsets: Array, width: int) -> Matrix:
    """A sparse matrix that shares these arrays, except that indices shrink to 32 bits if they fit.

    >>> csr(np.array([5, 7, 9]), np.array([0, 1, 1]), np.array([0, 2, 2, 3]), width=2).toarray()
    array([[5, 7],
           [0, 0],
           [0, 9]])
    """
    from scipy.sparse import csr_array

    dtype = index_type(max(width, len(data), len(offsets)))
    columns = columns.astype(dtype, copy=False)
    offsets = offsets.astype(dtype, copy=False)
    return csr_array((data, columns, offsets), shape=(len(offsets) - 1, width), copy=False)


def freeze(array: Array) -> Array:
    """Make the array read-only, and return it."""
    array.flags.writeable = False
    return array


def freeze_matrix(matrix: Matrix) -> Matrix:
    """Make the matrix's arrays read-only, and return it."""
    for array in (matrix.data, matrix.indices, matrix.indptr):
        freeze(array)
    return matrix


def longest_row(matrix: Matrix) -> int:
    """The most entries that a row has, or 0 if there are no rows."""
    return int(lengths_of(matrix.indptr).max(initial=0))


def row_sums(matrix: Matrix) -> Array:
    """The sum of each row of a sparse matrix, as a flat array."""
    return sum_rows(matrix.data, matrix.indptr)


def is_selection(matrix: Matrix) -> bool:
    """Whether every row has a single entry of 1, so that a product only picks values out."""
    if not 0 < matrix.nnz == matrix.shape[0] or not (matrix.indptr[1:] > matrix.indptr[:-1]).all():
        return False
    return bool(matrix.data.min() == matrix.data.max() == 1)


def max_abs(items: Array) -> float:
    """The largest magnitude, or 0 if there are no items. It needs no temporary array."""
    return max(float(items.max(initial=0)), -float(items.min(initial=0)))


class GrowingArray:
    """An array that is made a piece at a time, without holding the pieces and the whole at once.

    >>> array = Growing(np.int64)
    >>> array.add(np.array([5, 7]), share=0.5)
    >>> array.add(np.array([9]), share=1.0)
    >>> array.finished()
    array([5, 7, 9])
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self._buffer = np.empty(0, dtype)
        self._size = 0

    def add(self, items: Array, share: float) -> None:
        """Append the items. `share` estimates how much of the whole is there afterwards."""
        size = self._size + len(items)
        if size > len(self._buffer):
            larger = np.empty(size + _spare_items(size, share), self._buffer.dtype)
            larger[: self._size] = self._buffer[: self._size]
            self._buffer = larger
        self._buffer[self._size : size] = items
        self._size = size

    def finished(self) -> Array:
        """Hand over the whole array. Nothing can be added after this."""
        whole = self._buffer
        self._buffer = np.empty(0, whole.dtype)
        whole.resize(self._size, refcheck=False)
        return whole


def _spare_items(size: int, share: float) -> int:
    """How much room to reserve. It can be generous: pages that are never written cost no memory."""
    if share < _LEAST_TELLING_SHARE:
        return size
    still_to_come = size * (1 / share - 1)
    return min(int(2 * still_to_come), size + _MOST_SPARE_ITEMS)
