"""Telling ties from near ties, where most steps are those of a fast event.

Two actions that share such an event have nearly the same row, and so nearly the same Q value. But
an error in the values moves both alike, except through the weights in which they differ.
"""

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.operators.sparse import as_matrix
from mdpkit.solvers.solution import Solution


@np.errstate(all="ignore")
def real_ties(solution: Solution, may_tie: Array) -> Array:
    """Those of the first rows that still may tie, when they are set against the chosen row."""
    rows = np.flatnonzero(may_tie)
    if not len(rows):
        return may_tie
    mdp, operator = solution.mdp, as_matrix(operator_of(solution.mdp))
    states = mdp.pair_states[rows]
    chosen = solution.policy.pairs()[states]
    advantages, errors = operator.advantages(mdp.sign * solution.next_values)
    if operator.reward_errors is not None:
        errors += operator.reward_errors
    differences = abs(operator.copy_of_rows(rows) - operator.copy_of_rows(chosen))
    widths = errors[rows] + errors[chosen] + differences @ solution.next_errors
    if mdp.is_average:  # The bias has no proven error, but this much of the gain does not count.
        widths += solution.tolerance * np.maximum(1.0, np.abs(solution.values[states]))
    tied = may_tie.copy()
    tied[rows] = ~(advantages[chosen] - advantages[rows] > 2 * widths)
    return tied
