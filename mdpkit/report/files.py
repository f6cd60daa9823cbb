"""A solution as a JSON file, and as rows. Both are made a batch at a time, to spare memory."""

from collections.abc import Iterator
from typing import TextIO

import numpy as np

from mdpkit.base.batches import Batch
from mdpkit.base.columns import Numbers
from mdpkit.base.output import write_data
from mdpkit.model.records import StateTable
from mdpkit.report.records import Report, states_data

_CHOICES = ("choices.", "choices_then.")
"""The columns of choices come last, so that the others have one place in every model."""


def write_json(report: Report, out: TextIO) -> None:
    """Write one object with the summary, the list of states, and the history if it was kept."""
    data = report.summary() | report.distributions() | states_data(report.states())
    if report.solution.history:
        data["history"] = report.history()
    write_data(data, out)


def state_rows(report: Report) -> Iterator[Batch]:
    """Give a row for each state. A history adds the value and action after each iteration."""
    return report.solution.mdp.comm.in_turn(_own_rows(report, report.states()))


def _own_rows(report: Report, table: StateTable) -> Iterator[Batch]:
    history = [StateTable(each.policy, each.values) for each in report.solution.history]
    start = 0
    for batch in table.flat_batches():
        indices = start + np.arange(batch.n_rows)
        columns = batch.columns
        choices = {key: columns.pop(key) for key in list(columns) if key.startswith(_CHOICES)}
        for count, iteration in enumerate(history, 1):
            columns[f"value[{count}]"] = Numbers(iteration.values[indices])
            columns[f"action[{count}]"] = iteration.action_column(indices)
        yield Batch(columns | choices, batch.n_rows)
        start += batch.n_rows
