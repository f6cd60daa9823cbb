"""The log of a simulation of a POMDP, with what was observed and believed at each step."""

from collections.abc import Iterator

import numpy as np

from mdpkit.base.arrays import lengths_of, sum_rows
from mdpkit.base.batches import Batch
from mdpkit.base.columns import Coded, Column, Numbers
from mdpkit.report.sampling import STEP_HEADINGS, rows_of_steps
from mdpkit.simulation.hidden.result import POMDPSimulation
from mdpkit.simulation.hidden.shortcuts import likeliest_entries
from mdpkit.simulation.returns import measure_column

_MOST_BELIEF_COLUMNS = 20
"""With more states than this, a belief is summed up in a few columns."""


def step_rows(run: POMDPSimulation) -> Iterator[Batch]:
    """Yield the rows of an MDP's simulation, with more columns.

    `observation` is what the step showed. `node` is the controller's, and the belief is that on
    which the action was chosen.
    """
    own: dict[str, Coded | Numbers] = {
        "observation": Coded(run.pomdp.observations.labels, run.step_observations)
    }
    if run.step_nodes is not None:
        own["node"] = Numbers(run.step_nodes)
    has_few_states = run.pomdp.n_states <= _MOST_BELIEF_COLUMNS
    own |= _whole_beliefs(run) if has_few_states else _beliefs_in_brief(run)
    taken = {*STEP_HEADINGS, *own}
    for name, amounts in run.step_measures.items():
        own[measure_column(name, taken)] = Numbers(amounts)

    first = 0
    for batch in rows_of_steps(run, run.steps, {}, {}):
        rows = first + np.arange(batch.n_rows)
        columns: dict[str, Column] = {
            name: column.at(rows) if isinstance(column, Coded) else Numbers(column.array[rows])
            for name, column in own.items()
        }
        yield Batch(batch.columns | columns, batch.n_rows)
        first += batch.n_rows


def _whole_beliefs(run: POMDPSimulation) -> dict[str, Coded | Numbers]:
    """A column for each state."""
    states, beliefs = run.pomdp.states, run.step_beliefs.toarray()
    return {f"belief[{states.label(at)}]": Numbers(beliefs[:, at]) for at in range(len(states))}


def _beliefs_in_brief(run: POMDPSimulation) -> dict[str, Coded | Numbers]:
    """The likeliest state, its probability and the true state's, and the entropy in bits."""
    true_states = run.steps.states
    likeliest = np.zeros(len(true_states), np.int64)
    in_likeliest, in_true, entropy = np.zeros((3, len(true_states)))
    for steps, beliefs in run.beliefs_in_turn():
        entries, chances = likeliest_entries(beliefs), beliefs.data
        likeliest[steps], in_likeliest[steps] = beliefs.indices[entries], chances[entries]
        is_true = beliefs.indices == np.repeat(true_states[steps], lengths_of(beliefs.indptr))
        in_true[steps] = sum_rows(chances * is_true, beliefs.indptr)
        entropy[steps] = sum_rows(-chances * np.log2(chances), beliefs.indptr) + 0.0
    return {
        "likeliest_state": Coded.of(likeliest, run.pomdp.states.names_at),
        "belief_in_likeliest": Numbers(in_likeliest),
        "belief_in_state": Numbers(in_true),
        "belief_entropy": Numbers(entropy),
    }
