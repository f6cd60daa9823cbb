"""Qualitative precomputation: Prob0 and Prob1, for any values at the end (Baier and Katoen, 10.6).

Suppose that nothing is earned on the way, so that a state is worth the expected value of where the
process ends. The graph alone then shows which states are sure of the best ending, and which can
reach only the worst. Their actions tie in ways that may take astronomically long, which no residual
could see past, so they are settled first.
"""

from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array, index_type
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.rounding import error_of, inflated
from mdpkit.solvers.transforms.base import Transform
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents


def pays_only_at_the_end(operator: MatrixOperator, free: ZeroGainComponents) -> bool:
    """Whether the precomputation applies: no step has a reward, and staying anywhere is allowed."""
    has_rewards = operator.rewards.any() or operator.largest_reward_error or free.has_potential
    return not has_rewards and bool(np.isfinite(free.stay_values).all())


class QualitativePrecomputation(Transform):
    """In `reduced`, the settled states have terminal values. Only the `open_rows` are to be used.

    `alike` has a mask of the settled states for each of the two values that they have.

    An *ending* is a terminal state, or a state of a zero-gain component, where one can stay.
    """

    reduced: MatrixOperator

    def __init__(self, whole: MatrixOperator, free: ZeroGainComponents) -> None:
        graph, components, nonterminal = whole.graph, free.components, whole.nonterminal
        # What each ending is worth, and NaN for any other state.
        endings = components.by_state(free.stay_values, np.nan)
        endings = np.where(nonterminal, endings, whole.terminal_values)
        errors = components.by_state(free.stay_errors)
        lows, highs = endings - errors, endings + errors
        is_above_worst = lows > np.nanmin(highs)
        is_worst = ~is_above_worst & ~np.isnan(endings)
        is_best = is_above_worst & (highs >= np.nanmax(lows))

        is_hopeless = ~graph.can_reach(is_above_worst)  # Prob0
        is_sure = graph.almost_surely_reach(is_best, ~np.repeat(is_hopeless, whole.row_counts))
        self._is_settled = (is_sure | is_hopeless) & nonterminal

        any_rows = np.where(components.members, free.staying_rows, whole.offsets[:-1])
        self._policy_rows = any_rows.astype(index_type(whole.n_rows))
        del any_rows
        is_led = is_sure & ~is_best
        if is_led.any():
            safe_rows = ~graph.rows_into(~is_sure)
            self._policy_rows[is_led] = graph.attractor_policy(is_best, safe_rows)[is_led]

        # Endings that their errors cannot tell apart count as one, with an error that covers all.
        best, worst = float(np.nanmax(endings)), float(np.nanmin(endings))
        of_best = _distance(best, lows[is_best].min(initial=best), np.nanmax(highs))
        of_worst = _distance(worst, np.nanmin(lows), highs[is_worst].max())
        if errors.any():
            of_best, of_worst = of_best + error_of(2, best), of_worst + error_of(2, worst)
        self._errors = np.broadcast_to(0.0, whole.n_states)
        if of_best or of_worst:
            self._errors = np.where(self._is_settled, np.where(is_sure, of_best, of_worst), 0.0)

        values = np.where(is_sure, best, worst)
        self.reduced = replace(
            whole,
            terminal_values=np.where(self._is_settled, values, whole.terminal_values),
            reward_errors=inflated(whole.expected(self._errors)) if self._errors.any() else None,
        )
        is_open = nonterminal & ~self._is_settled
        self.n_settled = int(self._is_settled.sum())
        groups = (self._is_settled & is_sure, self._is_settled & ~is_sure)
        self.alike = [states for states in groups if states.any()]
        self.open_rows = np.repeat(is_open, whole.row_counts)
        self.open_components = free.only(
            components.containing(np.flatnonzero(is_open)), whole.pair_states
        )

    def lift_values(self, values: Array) -> Array:
        return values

    def lift_errors(self, errors: Array, values: Array) -> Array:
        return np.asarray(errors + self._errors)

    def lift_policy(self, policy_rows: Array) -> Array:
        return np.where(self._is_settled, self._policy_rows, policy_rows)


def _distance(value: float, low: float, high: float) -> float:
    """A bound on how far `value` is from anything between `low` and `high`."""
    return inflated(float(max(value - low, high - value)))
