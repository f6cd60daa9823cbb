"""A table whose entries may have wildcards, and in which later entries replace earlier ones.

The entries are kept as they were written, and looked up only where a value is needed. So a wildcard
takes no memory for the cells that it covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, distinct, distinct_rows, offsets_of, ranges
from mdpkit.base.limits import Limits

ANY = -1
"""The index that stands for all, as a star does in the file."""


@dataclass(frozen=True, eq=False)
class Table:
    """Entries in the order of the file. A cell that none of them covers is 0.

    Attributes:
        shape: The length of each axis.
        indices: For each entry, its index on each axis.
        values: The value of each entry.
        origins: For each entry, the token at which its statement begins.
    """

    shape: tuple[int, ...]
    indices: Array
    values: Array
    origins: Array

    @property
    def n_axes_used(self) -> int:
        """The number of leading axes that matter, since the others have only wildcards."""
        return int(np.flatnonzero((self.indices != ANY).any(axis=0)).max(initial=-1)) + 1

    def at(self, cells: Sequence[Array]) -> Array:
        """The values of some cells, given by their indices on the axes that are used."""
        return np.asarray(np.append(self.values, 0.0)[self.latest(cells)])

    def latest(self, cells: Sequence[Array]) -> Array:
        """The last entry that covers each cell, or -1. It must cover all of an axis left out."""
        n_cells = len(cells[0])
        latest = np.full(n_cells, -1)
        is_given = self.indices != ANY
        examples, patterns = distinct_rows(list(is_given.T.astype(np.int64)), len(is_given))
        for pattern, example in enumerate(examples):
            axes = np.flatnonzero(is_given[example]).tolist()
            if max(axes, default=0) >= len(cells):
                continue
            entries = np.flatnonzero(patterns == pattern)
            columns = [np.append(self.indices[entries, axis], cells[axis]) for axis in axes]
            keys, groups = distinct_rows(columns, len(entries) + n_cells)
            by_key = np.full(len(keys), -1)
            np.maximum.at(by_key, groups[: len(entries)], entries)
            np.maximum(latest, by_key[groups[len(entries) :]], out=latest)
        return latest

    def matrix(self, limits: Limits) -> Matrix:
        """A table by action, state and column, with the row `action * n_states + state`."""
        n_actions, n_states, width = self.shape
        entries = np.flatnonzero(self.values)
        kept, actions = self._spread(entries, 0, limits)
        entries = entries[kept]
        kept, states = self._spread(entries, 1, limits)
        entries, actions = entries[kept], actions[kept]
        # What a later entry replaces for a whole row is dropped before it takes any room.
        is_kept = entries >= self.latest([actions, states])
        entries, rows = entries[is_kept], (actions * n_states + states)[is_kept]
        kept, columns = self._spread(entries, 2, limits)
        rows, columns = np.divmod(distinct(rows[kept] * width + columns)[0], width)
        values = self.at([*np.divmod(rows, n_states), columns])
        is_entry = values != 0
        counts = np.bincount(rows[is_entry], minlength=n_actions * n_states)
        return csr(values[is_entry], columns[is_entry], offsets_of(counts), width)

    def _spread(self, entries: Array, axis: int, limits: Limits) -> tuple[Array, Array]:
        """Write out the wildcards on one axis. Give each copy's place in `entries`, and index."""
        indices = self.indices[entries, axis]
        counts = np.where(indices == ANY, self.shape[axis], 1)
        limits.check_transitions(int(counts.sum()))
        return np.repeat(np.arange(len(entries)), counts), ranges(np.maximum(indices, 0), counts)

    def last_to_touch(self, action: int, state: int) -> int | None:
        """The token of the last statement that writes to a row, if any does."""
        is_in_row = np.isin(self.indices[:, 0], (ANY, action))
        is_in_row &= np.isin(self.indices[:, 1], (ANY, state))
        return int(self.origins[is_in_row][-1]) if is_in_row.any() else None
