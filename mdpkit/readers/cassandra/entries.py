"""The statements `T`, `O` and `R`, each of which gives an entry, a row or a matrix of its table."""

import math
from array import array

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.clock import checkpoint
from mdpkit.base.limits import Limits
from mdpkit.base.text import counted
from mdpkit.readers.cassandra.preamble import Axis, Preamble, probabilities
from mdpkit.readers.cassandra.table import ANY, Table
from mdpkit.readers.cassandra.tokens import Statement, Tokens

_STATEMENTS_PER_CHECKPOINT = 50_000


def read_tables(
    tokens: Tokens, statements: list[Statement], preamble: Preamble, limits: Limits
) -> dict[str, Table]:
    """The table of each keyword. Without observations there is no `O`, and `R` has three axes."""
    step = preamble.actions, preamble.states, preamble.states
    axes: dict[str, tuple[Axis, ...]] = {"T": step, "R": step}
    if preamble.observations is not None:
        axes |= {"O": (*step[:2], preamble.observations), "R": (*step, preamble.observations)}
    readers = {key: _Entries(tokens, own, preamble.start, limits) for key, own in axes.items()}
    for count, statement in enumerate(statements):
        if count % _STATEMENTS_PER_CHECKPOINT == 0:
            checkpoint()
        if statement.keyword in readers:
            readers[statement.keyword].read(statement)
        elif statement.keyword == "O":
            remedy = "Write `observations:` with their number or their names."
            raise tokens.error(statement.at, "the file declares no observations", remedy)
    return {keyword: reader.table() for keyword, reader in readers.items()}


class _Entries:
    """The entries of one table so far."""

    def __init__(
        self, tokens: Tokens, axes: tuple[Axis, ...], start: Array, limits: Limits
    ) -> None:
        self._tokens = tokens
        self._axes = axes
        self._start = start
        self._limits = limits
        self._indices = array("q")
        self._values = array("d")
        self._origins = array("q")

    def table(self) -> Table:
        indices = np.array(self._indices, np.int64).reshape(-1, len(self._axes))
        shape = tuple(map(len, self._axes))
        return Table(shape, indices, np.array(self._values), np.array(self._origins))

    def read(self, statement: Statement) -> None:
        """Add the entries of a statement."""
        tokens, (keyword, _, at, end) = self._tokens, statement
        indices = []
        for axis in self._axes:
            if at == end or tokens.words[at] == ":":
                raise tokens.error(at - 1, f"the {axis.noun} is missing after this colon")
            indices.append(axis.index(tokens, at))
            at += 1
            if at == end or tokens.words[at] != ":":
                break
            at += 1
        else:
            nouns = " : ".join(axis.noun for axis in self._axes)
            raise tokens.error(at - 1, "there is a colon too many", f"Write `{keyword}: {nouns}`.")

        if len(indices) < len(self._axes) or end - at != 1:
            self._read_block(statement, indices, at)
            return
        value = tokens.number(at)
        if keyword != "R" and not 0 <= value <= 1:
            probabilities(tokens, at, end)  # This forgives a rounding, and refuses the rest.
        self._add(statement, indices, value)

    def _read_block(self, statement: Statement, indices: list[int], first: int) -> None:
        """Add a row or a matrix, as a wildcard that clears it and then its entries other than 0."""
        tokens, end = self._tokens, statement.end
        open_axes = self._axes[len(indices) :]
        shape = tuple(map(len, open_axes))
        whole = indices + [ANY] * len(shape)
        is_word = end - first == 1 and statement.keyword != "R" and bool(shape)
        word = tokens.words[first] if is_word else None
        if word == "uniform":
            self._add(statement, whole, 1 / shape[-1])
            return

        cells: tuple[Array, ...]
        if word == "identity":
            if len(shape) != 2 or shape[0] != shape[1]:
                raise tokens.error(first, "`identity` can stand only for a square matrix")
            cells, values = (np.arange(shape[0]),) * 2, np.ones(shape[0])
        elif word == "reset":
            if statement.keyword != "T":
                raise tokens.error(first, "`reset` can stand only in `T`")
            cells = np.nonzero(self._start)
            values = self._start[cells]
        else:
            block = self._numbers(statement, first, open_axes).reshape(shape)
            cells = np.nonzero(block)
            values = block[cells]
        self._limits.check_transitions(len(self._values) + len(values))
        self._add(statement, whole, 0.0)
        entries = np.tile(np.array(whole, np.int64), (len(values), 1))
        entries[:, -len(cells) :] = np.column_stack(cells)
        self._indices.frombytes(entries.tobytes())
        self._values.frombytes(values.tobytes())
        self._origins.extend([statement.at] * len(values))

    def _numbers(self, statement: Statement, first: int, open_axes: tuple[Axis, ...]) -> Array:
        tokens = self._tokens
        if statement.keyword == "R":
            values = np.array([tokens.number(at) for at in range(first, statement.end)])
        else:
            values = probabilities(tokens, first, statement.end)
        needed = math.prod(map(len, open_axes))
        if len(values) != needed:
            nouns = " and each ".join(axis.noun for axis in open_axes)
            message = f"this `{statement.keyword}` has {counted(len(values), 'number')}"
            remedy = f"It needs one for each {nouns}." if nouns else ""
            raise tokens.error(statement.at, f"{message}, not {needed:,}", remedy)
        return values

    def _add(self, statement: Statement, indices: list[int], value: float) -> None:
        self._indices.extend(indices)
        self._values.append(value)
        self._origins.append(statement.at)
