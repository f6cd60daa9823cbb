"""The listed form's `observation`, which is a name or a table of probabilities.

Each different cell is a row of a matrix of probabilities, and an outcome's mark (see
`readers.marks`) is the number of that row.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, csr, offsets_of, owners_of, reduce_rows, sum_rows
from mdpkit.base.errors import KeyLocation, Problems, input_error
from mdpkit.base.limits import Limits
from mdpkit.base.text import quote
from mdpkit.model.hidden.controller import NOTHING
from mdpkit.model.hidden.pomdp import POMDP, check_can_observe
from mdpkit.model.hidden.signals import split_by_observation
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.probability import normalise, rounding_of, sum_message, sum_remedy, sums_to_one
from mdpkit.readers.marks import MARK, pomdp_of_marks
from mdpkit.readers.spec.columns import Columns
from mdpkit.readers.spec.listed_cells import Constants, Names
from mdpkit.readers.spec.listed_rows import TRANSITIONS, ListedOutcomes, pair_witness
from mdpkit.readers.spec.listed_times import TimedCells
from mdpkit.readers.spec.misspellings import check_similar_names


@dataclass(frozen=True, eq=False)
class ListedObservations:
    """The different cells under `observation`, as a ragged array of their entries.

    Attributes:
        names: The observations, in order of first mention. None comes first, if it can occur.
        remarks: What looks unintended about those.
        marks: The cell of each outcome.
        first_row: The first row that has an observation.
        rows: For each cell, the first row that has it.
        offsets: Where the entries of each cell start.
        columns: Each entry's observation.
        probabilities: Each entry's probability, and its index among `timed` or -1.
    """

    names: list[str | None]
    remarks: list[str]
    marks: Array
    first_row: int
    rows: list[int]
    offsets: Array
    columns: Array
    probabilities: tuple[Array, Array]
    timed: TimedCells
    limits: Limits

    def marked(self, listed: ListedOutcomes) -> ListedOutcomes:
        """Return the outcomes with their marks."""
        mark = self.marks.astype(float), np.full(len(self.marks), -1)
        return replace(listed, measures=listed.measures | {MARK: mark})

    def pomdp_of(self, mdp: MDP) -> POMDP:
        """Return the POMDP of a model that was made from the `marked` outcomes."""
        check_can_observe(mdp, _site(self.first_row))
        return pomdp_of_marks(mdp, self.names, replace(self, marks=self.marks[:0])._decoded)

    def _decoded(self, outcomes: Outcomes, time: int) -> Outcomes:
        cells = outcomes.amounts_of(MARK).astype(np.int64)
        values, indices = self.probabilities
        is_timed = bool((indices >= 0).any())
        values = self.timed.filled(values, indices, time) if is_timed else values.copy()
        is_used = np.bincount(cells, minlength=len(self.rows)) > 0
        witness = f"at time {time}" if is_timed else ""
        fails = np.isnan(values) & is_used[owners_of(self.offsets)]
        if fails.any():
            raise self.timed.failure(indices[fails.argmax()], time, witness)
        sums = sum_rows(values, self.offsets)
        largest = reduce_rows(np.maximum, values, self.offsets, 0.0)
        is_wrong = is_used & ~sums_to_one(sums, largest, rounding_of(np.diff(self.offsets)))
        if is_wrong.any():
            total, site = sums[is_wrong.argmax()], _site(self.rows[is_wrong.argmax()])
            message = sum_message(total, "the observations'")
            raise input_error(message, site, sum_remedy(total), witness)
        normalise(values, self.offsets)
        likelihoods = csr(values, self.columns.copy(), self.offsets.copy(), len(self.names))
        likelihoods.eliminate_zeros()
        return split_by_observation(outcomes, cells, likelihoods, self.limits)


def read_observations(
    columns: Columns,
    listed: ListedOutcomes,
    constants: Constants,
    timed: TimedCells,
    problems: Problems,
) -> ListedObservations:
    """Read the cells of the rows that can happen, noting each mistake in `problems`."""
    numbers: dict[object, int] = {}
    first_rows: list[int] = []
    of_rows = np.zeros(len(columns.observation), np.int64)
    for row in np.unique(listed.rows[listed.probabilities != 0]).tolist():
        cell = columns.observation[row]
        key = tuple(cell.items()) if isinstance(cell, dict) else cell
        of_rows[row] = numbers.setdefault(key, len(numbers))
        if len(numbers) > len(first_rows):
            first_rows.append(row)

    entries: list[tuple[int, Any, Any]] = []
    counts = []
    for row in first_rows:
        cell = columns.observation[row]
        table = cell if isinstance(cell, dict) else {cell: 1}
        entries += [(row, name, written) for name, written in table.items()]
        counts.append(len(table))

    def site_of(entry: int) -> KeyLocation:
        row, name, _ = entries[entry]
        return _site(row) / name if isinstance(columns.observation[row], dict) else _site(row)

    def witness_of(entry: int) -> str:
        return pair_witness(columns.source[entries[entry][0]], columns.action[entries[entry][0]])

    written = [entry[2] for entry in entries]
    values = constants.column(written, site_of, witness_of, is_probability=True, timed=timed)
    named = [at for at, (_, name, _) in enumerate(entries) if name is not None and values[at]]
    names = Names("observation", None, problems)
    indices = names.mention([entries[at][1] for at in named], lambda k: site_of(named[k]))
    if NOTHING in names.indices:
        site = names.first_mention(names.indices[NOTHING])
        remedy = "Leave the key out where nothing is observed."
        problems.add(f"an observation cannot be called {quote(NOTHING)}", site, remedy)
    nothing = [None] if None in numbers or not named else []
    entry_columns = np.zeros(len(entries), np.int64)
    entry_columns[named] = indices + len(nothing)
    return ListedObservations(
        names=[*nothing, *names.indices],
        remarks=check_similar_names(names, None, problems),
        marks=of_rows[listed.rows],
        first_row=columns.first_row_with("observation") or 0,
        rows=first_rows,
        offsets=offsets_of(np.array(counts, np.int64)),
        columns=entry_columns,
        probabilities=(values, timed.indices(written, is_probability=True)),
        timed=timed,
        limits=constants.scope.limits,
    )


def _site(row: int) -> KeyLocation:
    return TRANSITIONS / row / "observation"
