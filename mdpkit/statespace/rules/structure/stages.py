"""Running the stages of one step, each of which gives a piece of a factor."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, distinct, index_type, offsets_of, pieces, ticked
from mdpkit.base.text import listing
from mdpkit.base.tuning import Tuning
from mdpkit.expressions.frame import RowError
from mdpkit.expressions.tree import NEXT
from mdpkit.statespace.rules.chunks import Chunker
from mdpkit.statespace.rules.csr_rows import Rows, StepMatrix, gather_rows, with_payoffs_of
from mdpkit.statespace.rules.failures import rows_despite_failures
from mdpkit.statespace.rules.ir import Step
from mdpkit.statespace.rules.step import Stepper, Steppers
from mdpkit.statespace.rules.structure.exits import StageExit
from mdpkit.statespace.rules.structure.layouts import Axis, Layout
from mdpkit.statespace.rules.structure.merging import merged
from mdpkit.statespace.rules.structure.plan import Plan, Stage
from mdpkit.statespace.variables import Variables

_MANY_ROWS = 500_000
_DENSE = 4
"""A table with up to this many cells for each one in use is made whole."""
_MOST_UNUSED = 2
"""A block may have up to this many times the rows that are really met."""


@dataclass(eq=False)
class Piece:
    """The rows of one stage of one step: a small matrix, and `width` copies of it.

    In copy `p`, its column `c` leads to row `links[c * width + p]` of the next piece.
    """

    small: StepMatrix[Matrix]
    width: int
    links: Array

    @property
    def n_rows(self) -> int:
        """The number of rows, counting every copy."""
        return int(self.small.matrix.shape[0]) * self.width


class StageFailure(NamedTuple):
    """An expression failed in a row of the piece at this depth, which makes this `step`'s draws."""

    depth: int
    row: int
    step: Step
    error: RowError


@dataclass(eq=False)
class StagedStep:
    """One step on its way through the stages of its plan.

    The caller applies `first` with `exit` as its destination, and passes the keys to `run`.

    Attributes:
        n_lanes: At most how many lanes its level has.
        make_stepper: Gives what applies a step, for a destination.
        pieces: After `run`, one for each stage but the first.
        failures: The mistakes that were met in those.
        n_rows: The number of different rows that the first stage leads to.
    """

    plan: Plan
    variables: Variables
    n_lanes: int
    make_stepper: Steppers
    tuning: Tuning
    pieces: list[Piece] = field(default_factory=list)
    failures: list[StageFailure] = field(default_factory=list)
    n_rows: int = 0

    def __post_init__(self) -> None:
        axes = [Axis.of_variable(name, self.variables) for name in self.variables.space.domains]
        self.first = self.plan.stages[0].step
        self.exit = StageExit(self.plan.stages[0], axes, self.variables, self.n_lanes)
        self._blocks: list[tuple[Stage, int]] = []

    def run(self, keys: Array) -> tuple[Array, Array]:
        """Make the pieces. Return each key's row in the first, and the states after the last."""
        layout, keys = self.exit.finished(keys)
        first_rows = None
        for n_done, stage in enumerate(self.plan.stages[1:], start=1):
            if not len(keys):
                break
            self._check_growth(layout, len(keys), n_done)
            if self.tuning.merges_rows:
                layout, keys = merged(layout, keys, self.plan, n_done, self.variables)
            rows, piece, layout = self._apply(stage, layout, keys)
            if self.pieces:
                self.pieces[-1].links = rows
            else:
                first_rows = rows
            self.pieces.append(piece)
            keys = piece.links
        targets, positions = distinct(keys)
        if first_rows is None:
            return positions, targets
        self.pieces[-1].links = positions
        return first_rows, targets

    def _check_growth(self, layout: Layout, n_rows: int, n_done: int) -> None:
        """Refuse at once if draws pile up without merging, at a rate that is far past the limit."""
        n_kept = sum(len(axis.names) for axis in layout.axes if axis.table)
        sizes = np.array([*(piece.n_rows for piece in self.pieces[-3:]), n_rows], float)
        if len(sizes) < 4 or n_kept < 4 or n_rows < _MANY_ROWS:
            return
        # The last rate is only an upper bound, since those rows have not been merged yet.
        growth = min(sizes[1:] / sizes[:-1])
        forecast = n_rows * min(growth ** min(len(self.plan.stages) - n_done, 30), 1e20)
        budget = self.make_stepper.budget
        if forecast > 10 * budget.limits.max_transitions:
            draws = {
                name: node for each in self.plan.stages for name, node in each.step.draws.items()
            }
            budget.turn_to(replace(self.first, draws=draws))
            finding = f"the model has about {int(forecast):,} transitions"
            raise budget.limits.exceeded("max_transitions", finding, self.first.site / "draw")

    def _apply(self, stage: Stage, layout: Layout, keys: Array) -> tuple[Array, Piece, Layout]:
        """Return each key's row, and the stage's piece, whose links are keys in the new layout."""
        read = Layout(axis for axis in layout.axes if not stage.reads.isdisjoint(axis.names))
        unread = Layout(axis for axis in layout.axes if axis not in read.strides)
        read_keys, unread_keys, rows, met = _rows_of_keys(layout, keys, read, unread)
        width = len(unread_keys)
        n_copies = len(read_keys) * width
        self.n_rows = self.n_rows or len(met)

        exit = StageExit(stage, read.axes, self.variables)
        stepper = self.make_stepper(exit)
        stepper.budget.turn_to(stage.step)
        errors: dict[int, RowError] = {}
        small = self._small_matrix(stepper, stage.step, read, read_keys, errors)
        changed, targets = exit.finished(small.targets)
        after = Layout.in_order([*changed.axes, *unread.axes], stage.kept)
        moves = changed.recoded(targets, after)
        stays = unread.recoded(unread_keys, after)

        is_block = width >= self.tuning.block_width and n_copies <= _MOST_UNUSED * len(met)
        if is_block or width == 1:
            stepper.budget.spend(len(moves) * width, stage.step.site)
            links = (moves[:, np.newaxis] + stays).ravel()
            if len(met) < n_copies:
                _drop_unmet_links(links, small.matrix, met, width)
            piece = Piece(small, width, links)
            self._blocks += [(stage, width)] if width > 1 else []
        else:
            _, rows = distinct(rows)
            piece = _written_out(small, met, moves, stays, stepper, stage.step)
        for read_row, error in errors.items():
            position = int(np.searchsorted(met, read_row * width))
            row = int(met[position]) if piece.width == width else position
            self.failures.append(StageFailure(len(self.pieces), row, stage.step, error))
        return rows, piece, after

    def _small_matrix(
        self, stepper: Stepper, step: Step, read: Layout, keys: Array, errors: dict[int, RowError]
    ) -> StepMatrix[Matrix]:
        """Apply a stage to each combination of the axes that it reads."""

        def work(rows: Array) -> Rows:
            return stepper.apply(step, read.frame(keys[rows], self.variables))

        key_type = stepper.destination.key_type
        safely = partial(rows_despite_failures, work, errors.setdefault, stepper.budget, key_type)
        chunks = Chunker(stepper.budget.rows_at_once).map(safely, len(keys), stepper.budget)
        return gather_rows(chunks, key_type)

    def findings(self, n_rows_before: int) -> list[str]:
        """Return a sentence on each saving, given the number of rows that the step began with."""
        name = self.first.name
        found = []
        if 0 < 2 * self.n_rows <= n_rows_before:
            rows, shared = ("pairs", "post-decision states") if self.first.choices else ("rows", "")
            found.append(f"{name}: {n_rows_before:,} {rows} share {self.n_rows:,} {shared}".strip())
        draws = [draw for stage in self.plan.stages for draw in stage.step.draws]
        if len(self.pieces) > 1 and len(draws) > 1:
            found.append(f"{name}: {listing(draws, 4)} are summed out in {len(self.pieces)} stages")
        if self._blocks:
            stage, width = self._blocks[0]
            found.append(f"{name}: {_block_finding(stage, width, len(self._blocks) - 1)}")
        return found


def _rows_of_keys(
    layout: Layout, keys: Array, read: Layout, unread: Layout
) -> tuple[Array, Array, Array, Array]:
    """Place the keys in a table, by the axes that a stage reads and by the others.

    Return the keys of its rows and of its columns, each key's cell, and the sorted cells in use.
    """
    cells = layout.recoded(keys, Layout([*read.axes, *unread.axes]))
    if layout.size <= _DENSE * len(cells):
        return _rows_by_ticking(cells, read.size, unread.size)
    met, positions = distinct(cells)
    met_rows = met // unread.size
    read_keys, rows = distinct(met_rows)
    unread_keys, columns = distinct(met - met_rows * unread.size)
    met = rows.astype(index_type(len(read_keys) * len(unread_keys))) * len(unread_keys) + columns
    return read_keys, unread_keys, met.take(positions), met


def _rows_by_ticking(cells: Array, height: int, width: int) -> tuple[Array, Array, Array, Array]:
    """Do as `_rows_of_keys` for a table that is small enough to tick its cells off in."""
    table = ticked(cells, height * width).reshape(height, width)
    has_row, has_column = table.any(axis=1), table.any(axis=0)
    read_keys, unread_keys = np.flatnonzero(has_row), np.flatnonzero(has_column)
    if len(read_keys) < height or len(unread_keys) < width:
        table = table[has_row].compress(has_column, axis=1)
        row_starts, columns = (np.cumsum(has_row) - 1) * len(unread_keys), np.cumsum(has_column) - 1
        old_cells, cells = cells, np.empty_like(cells)
        for piece in pieces(len(cells)):
            rows = old_cells[piece] // width
            cells[piece] = row_starts.take(rows) + columns.take(old_cells[piece] - rows * width)
    met = np.arange(table.size, dtype=cells.dtype)
    return read_keys, unread_keys, cells, met if table.all() else met[table.ravel()]


def _block_finding(stage: Stage, width: int, n_others: int) -> str:
    drawn = listing(stage.step.draws, 4) or "the outcome"
    read = listing(sorted({name.removeprefix(NEXT) for name in stage.reads}), 6) or "nothing"
    likewise = f"; likewise in {n_others} more" if n_others else ""
    saving = f"is stored once for {width:,} values of the rest"
    return f"the stage of {drawn} reads {read}, and {saving}{likewise}"


def _drop_unmet_links(links: Array, small: Matrix, met: Array, width: int) -> None:
    """Overwrite the links that only unmet rows use, so that they add no row to the next stage."""
    is_met = ticked(met, small.shape[0] * width).reshape(-1, width)
    with_gaps = np.flatnonzero(~is_met.all(axis=0))  # The other copies use all their links.
    is_used = np.ones((small.shape[1], width), bool)
    is_used[:, with_gaps] = small.astype(bool).T @ is_met[:, with_gaps]
    if is_used.any():
        links[~is_used.ravel()] = links[np.argmax(is_used)]


def _written_out(
    small: StepMatrix[Matrix], met: Array, moves: Array, stays: Array, stepper: Stepper, step: Step
) -> Piece:
    """Return a piece of width 1, with a copy of a stored row for each row that is met."""
    stored_rows, copies = np.divmod(met, len(stays))
    stepper.budget.spend(int(np.diff(small.matrix.indptr)[stored_rows].sum()), step.site)
    rows = small.rows().take(stored_rows)
    links, columns = distinct(moves.take(rows.keys) + np.repeat(stays.take(copies), rows.counts))
    matrix = csr(rows.probabilities, columns, offsets_of(rows.counts), len(links))
    return Piece(with_payoffs_of(rows, matrix, links), 1, links)


def identity_piece(size: int) -> Piece:
    """Return a piece that changes nothing, for a step with fewer stages than another."""
    positions = np.arange(size)
    matrix = csr(np.ones(size), positions, np.arange(size + 1), size)
    return Piece(StepMatrix(matrix, positions), 1, positions)
