"""Bounds on the best gain within each end component, or of all states at once (Odoni, 1969).

For any relative values `h`, add `T h - h <= c` up over `n` steps and divide by `n`: no policy gains
more than `c` a step. In the same way, a policy with `T_policy h - h >= c` gains at least `c`.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.linear.gth import gth_factorise
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.operators.base import Backup, Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.proofs.bounded import checked_policy, pinned
from mdpkit.solvers.rounding import error_of, inflated, relative_error


@dataclass(frozen=True, eq=False)
class GainBounds:
    """In each component, the policy gains at least `low`, and no policy gains more than `high`."""

    low: Array
    high: Array
    policy_rows: Array
    relative_values: Array
    """The `h` that the bounds come from."""
    centre: Array
    """A gain between the bounds, which is 0 if that is possible."""
    advantages: Array
    """By row, `reward + E[h] - h(s) - centre`, which is about 0 for a best row."""
    rounding_errors: Array
    """A bound on the error of each advantage."""
    failure: str | None = None
    """Why the search for `h` was cut short."""

    @property
    def middle(self) -> Array:
        """The estimate of each gain."""
        return np.asarray(self.low / 2 + self.high / 2)

    @property
    def errors(self) -> Array:
        """How far `middle` can be from the gain."""
        return np.asarray((self.high - self.low) / 2 + error_of(2, self.middle))


def prove_gain(
    problem: EndComponentProblem, relative_values: Array, policy_rows: Array | None = None
) -> GainBounds:
    """Bounds from any relative values, for the optimum and a policy: by default the greedy one."""
    operator = problem.operator
    relative_values = pinned(operator, relative_values)
    advantages, errors = operator.advantages(relative_values)
    if relative_values.any() and not np.isfinite(errors).all():
        return prove_gain(problem, np.zeros(operator.n_states), policy_rows)
    errors += error_of(2, advantages)
    if operator.reward_errors is not None:
        errors += operator.reward_errors
    rows = (
        operator.greedy(advantages)
        if policy_rows is None
        else checked_policy(operator, policy_rows)
    )
    low = problem.lowest((advantages - errors)[rows])
    high = problem.highest(operator.best(advantages + errors))
    # However poor the values are, a gain is a mean of rewards.
    reward_error = inflated(operator.largest_reward_error)
    low = np.maximum(low, problem.lowest(operator.rewards[rows]) - reward_error)
    high = np.minimum(high, problem.highest(operator.best(operator.rewards)) + reward_error)
    centre = np.where((low <= 0) & (high >= 0), 0.0, low / 2 + high / 2)
    advantages -= centre[problem.row_labels]
    errors += error_of(1, advantages)
    return GainBounds(low, high, rows, relative_values, centre, advantages, errors)


@dataclass(frozen=True, eq=False)
class CommonGain:
    """From every state, the policy gains at least `low`, and no policy gains more than `high`."""

    low: float
    high: float
    policy_rows: Array
    relative_values: Array
    """The `h` that the bounds come from."""
    failure: str | None = None
    """Why the search for `h` was cut short."""

    @property
    def middle(self) -> float:
        """The estimate of the gain."""
        return self.low / 2 + self.high / 2

    @property
    def error(self) -> float:
        """How far `middle` can be from any state's gain."""
        return self.error_of(self.middle)

    def error_of(self, estimate: float) -> float:
        """How far this estimate can be from any state's gain."""
        return inflated(max(self.high - estimate, estimate - self.low))


def prove_common_gain(
    operator: Operator, relative_values: Array, policy_rows: Array | None = None
) -> CommonGain:
    """Bounds from any relative values, for the optimum and a policy: by default the greedy one.

    They need neither the graph nor the matrix, and are close only if all states have one gain.
    """
    if not operator.nonterminal.all():
        raise ValueError("a gain is defined only where no state is terminal")
    relative_values = pinned(operator, relative_values)
    backup = operator.full_backup(relative_values)
    rows, own = backup.greedy_rows, backup
    if policy_rows is not None:
        rows = checked_policy(operator, policy_rows)
        own = Backup(relative_values, operator.q_of(rows, relative_values), rows)
    if relative_values.any() and not np.isfinite(backup.size + own.size):
        return prove_common_gain(operator, np.zeros(operator.n_states), policy_rows)
    # A residual can be twice the size of the values, and is rounded again when it is moved.
    rounding = operator.rounding + relative_error(4)
    low = own.extremes[0] - inflated(rounding * own.size)
    high = backup.extremes[1] + inflated(rounding * backup.size)
    # However poor the values are, a gain is a mean of rewards.
    low = max(low, float(operator.rewards[rows].min()))
    high = min(high, float(operator.rewards.max()))
    if operator.largest_reward_error:
        slack = inflated(operator.largest_reward_error) + error_of(2, max(abs(low), abs(high)))
        low, high = low - slack, high + slack
    return CommonGain(low, high, rows, relative_values)


def remainder(problem: EndComponentProblem, bounds: GainBounds, side: int) -> EndComponentProblem:
    """The problem whose rewards are the advantages. Its gains are the true ones less `centre`.

    Those rewards are tiny where it matters, so their gain can be found to many more digits. They
    are moved by their rounding: down for a lower bound (`side` -1), and up for an upper one (1).
    """
    return problem.with_rewards(bounds.advantages + side * inflated(bounds.rounding_errors))


def with_remainder(bounds: GainBounds, rest: GainBounds) -> GainBounds:
    """The bounds from those on a `remainder`. Only the side that it was made for is proved."""
    low = bounds.centre + rest.low - error_of(2, np.abs(bounds.centre) + np.abs(rest.low))
    high = bounds.centre + rest.high + error_of(2, np.abs(bounds.centre) + np.abs(rest.high))
    return GainBounds(
        low,
        high,
        rest.policy_rows,
        relative_values=bounds.relative_values + rest.relative_values,
        centre=bounds.centre + rest.centre,
        advantages=rest.advantages,
        rounding_errors=2 * bounds.rounding_errors + rest.rounding_errors,
    )


def tightest(
    problem: EndComponentProblem, bounds: GainBounds, below: GainBounds, above: GainBounds
) -> GainBounds:
    """The bounds tightened by a lower and an upper one, with the policy that earns the lower."""
    is_better = (below.low > bounds.low)[problem.labels]
    return replace(
        below,
        low=np.maximum(below.low, bounds.low),
        high=np.minimum(above.high, bounds.high),
        policy_rows=np.where(is_better, below.policy_rows, bounds.policy_rows),
    )


def tightened_by_gth(problem: EndComponentProblem, bounds: GainBounds) -> GainBounds:
    """For a problem without choices that mixes too slowly for any `h` to tell.

    The gain is a cycle's expected reward over its expected length, and GTH elimination gives both
    with a small relative error however long the cycle is.
    """
    operator = problem.operator
    chain = MarkovChain(operator, operator.offsets[:-1].copy())
    solver = gth_factorise(chain.stopped, operator.inherited_roundings)
    if solver is None:
        return bounds
    visits = chain.cycle_visits(solver)
    shares = visits / chain.classes.by_state(chain.class_sums(visits))
    gains = problem.summed(shares * operator.rewards)
    magnitudes = problem.summed(shares * np.abs(operator.rewards))
    # The visits and their sum are in both the numerator and the denominator.
    of_sum = relative_error(1) * np.diff(problem.offsets)
    share = 2 * inflated(inflated(solver.relative_error + operator.rounding + of_sum))
    errors = share * magnitudes + operator.largest_reward_error
    low, high = np.fmax(bounds.low, gains - errors), np.fmin(bounds.high, gains + errors)
    return replace(bounds, low=low, high=high)
