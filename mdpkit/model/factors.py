"""The transition matrix as a product of stochastic matrices, P = F_1 F_2 ... F_k.

A transition can consist of several steps: cars are moved, then rented, then returned. Each step is
a factor with few entries to a row, while their product has one for every combination. So the
factors are kept apart where that saves much, and P V is computed as F_1 (F_2 (... (F_k V))).
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, distinct, offsets_of
from mdpkit.base.blocks import (
    BlockMatrix,
    Factor,
    for_every_row,
    n_stored,
    pattern,
    renumbered,
    stored_part,
    written_out,
)
from mdpkit.base.limits import Limits
from mdpkit.base.tuning import Tuning
from mdpkit.model.probability import normalise

_BLOCK_ENTRIES = 2**24
"""About this many entries of a product are computed at once."""
_SURELY_MORE = 2
"""A rough count that is this many times too large needs no exact one."""
_SAMPLES = 5
_ROWS_PER_SAMPLE = 16


def expectation(factors: Sequence[Factor], values: Array) -> Array:
    """P V: for each row, the expected value of the next state."""
    for factor in reversed(factors):
        values = factor @ values
    return values


def largest_row_sizes(factors: Sequence[Factor]) -> Array:
    """For each row of the product, an upper bound on its number of entries.

    It is the number of paths through the factors, or the number of columns if that is less.
    """
    n_columns = factors[-1].shape[1]
    last = factors[-1]
    sizes = for_every_row(last, np.diff(stored_part(last).indptr).astype(float))
    for factor in reversed(factors[:-1]):
        sizes = np.minimum(pattern(factor) @ sizes, n_columns)
    return sizes.astype(np.int64)


def typical_entries(factors: Sequence[Factor]) -> float:
    """A rough count of the product's entries, from the mean length of each factor's rows."""
    paths = 1.0
    for factor in factors:
        paths = min(paths * factor.nnz / max(1, factor.shape[0]), factor.shape[1])
    return paths * int(factors[0].shape[0])


def simplified(factors: Sequence[Factor]) -> list[Factor]:
    """The same product, without the later factors that only pass each row on to one column."""
    kept = [factors[0]]
    for factor in factors[1:]:
        if isinstance(factor, BlockMatrix) or (np.diff(factor.indptr) != 1).any():
            kept.append(factor)
        else:
            kept[-1] = renumbered(kept[-1], factor.indices, factor.shape[1])
    for factor in kept:
        if not isinstance(factor, BlockMatrix):
            factor.sum_duplicates()
    return kept


def compact(factors: Sequence[Factor], limits: Limits, tuning: Tuning) -> tuple[Factor, ...]:
    """The form to keep: the product if it is not much larger than the factors, or else those."""
    if len(factors) == 1:
        return tuple(factors)
    entries_apart = sum(map(n_stored, factors))
    affordable = max(tuning.always_multiplied, tuning.worth_multiplying * entries_apart)
    if typical_entries(factors) > _SURELY_MORE * affordable:
        return tuple(factors)
    if largest_row_sizes(factors).sum() <= min(affordable, limits.max_transitions):
        return (product(factors, limits),)
    return tuple(factors)


def product(factors: Sequence[Factor], limits: Limits) -> Matrix:
    """Multiply the factors out, or raise `LimitError` if that gives too many transitions.

    It is done a block of rows at a time, so that the limit is met before the memory runs out.
    """
    if len(factors) == 1:
        return written_out(factors[0])
    largest_offsets = offsets_of(largest_row_sizes(factors))
    if largest_offsets[-1] > limits.max_transitions:
        _refuse_by_sample(factors, limits)

    blocks = []
    n_entries = 0
    for rows in _blocks_of_rows(largest_offsets):
        block = rows_of_product(factors, rows)
        n_entries += block.nnz
        limits.check_transitions(n_entries)
        block.sort_indices()
        normalise(block.data, block.indptr)
        blocks.append(block)
    whole = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")
    return csr(whole.data, whole.indices, whole.indptr, whole.shape[1])


def _blocks_of_rows(offsets: Array) -> list[slice]:
    """Cut rows with these offsets into blocks of about `_BLOCK_ENTRIES` entries."""
    first_entries = np.arange(0, offsets[-1] + _BLOCK_ENTRIES, _BLOCK_ENTRIES)
    starts = np.unique(np.searchsorted(offsets[:-1], first_entries))
    stops = [*starts[1:], len(offsets) - 1]
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]


def rows_of_product(factors: Sequence[Factor], rows: slice | Array) -> Matrix:
    """Some rows of the product, at the cost of only those."""
    block = written_out(factors[0])[rows]
    for factor in factors[1:]:
        if isinstance(factor, BlockMatrix):
            needed, columns = distinct(block.indices)
            block, factor = csr(block.data, columns, block.indptr, len(needed)), factor[needed]
        block = block @ factor
    return block


def _refuse_by_sample(factors: Sequence[Factor], limits: Limits) -> None:
    """Raise `LimitError` at once if a few random rows show that the product is far too large."""
    n_rows = factors[0].shape[0]
    samples = np.random.default_rng(0).integers(n_rows, size=(_SAMPLES, _ROWS_PER_SAMPLE))
    fewest_entries = min(rows_of_product(factors, rows).nnz for rows in samples)
    estimate = fewest_entries * n_rows // _ROWS_PER_SAMPLE
    if estimate > 1.5 * limits.max_transitions:
        finding = f"the steps multiply out to about {estimate:,} transitions"
        raise limits.exceeded("max_transitions", finding)
