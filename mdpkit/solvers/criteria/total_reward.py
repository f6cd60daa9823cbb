"""The expected total of all rewards, without a discount (Puterman, 1994, chapter 7).

A process that never stops ends up in an *end component*: a set of states in which a policy can stay
for ever. The best reward per step there, its *gain*, decides what staying is worth.

- With a negative gain, staying is worth -inf. So is a state from which every policy may have to
  stay in such a component. A state that can be sure to get out is not affected.
- With a positive gain, staying is worth inf. So is a state that can get there with any probability
  above 0, by actions that never risk a state that is worth -inf.
- With the gain 0, staying is worth something finite, usually 0. Within such a component, the states
  and actions that keep the gain at 0 form *zero-gain components*, which messages call free loops.

Here a *row* is a state-action pair, `T` is the Bellman operator, and a row's *advantage* is its Q
value less its state's value.

So the solve has four steps.

1. Find the sign of each component's gain (`end_components.classify`).
2. From the graph alone, find the states whose values are infinite.
3. Collapse each zero-gain component into one state (`transforms.quotient`). What is left is a
   stochastic shortest-path problem, where every policy stops or loses without limit. Then
   `V = T V` has one solution, and the methods and proofs of the discounted criterion apply.
4. Put the infinite values back, and prefer the first of tied actions.

Two kinds of model have no expected total, and raise `NoLimit`. In one, chance decides between inf
and -inf. In the other, a running total swings up and down for ever (`end_components.oscillation`).
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.end_components.classify import ComponentGains, classify_end_components
from mdpkit.solvers.end_components.collapsed import solve_collapsed, solve_on_quotient
from mdpkit.solvers.end_components.oscillation import check_oscillation
from mdpkit.solvers.end_components.ties import prefer_first_without_idling
from mdpkit.solvers.end_components.zero_gain import measure_components
from mdpkit.solvers.errors import NoLimit
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues, unproved
from mdpkit.solvers.transforms.quotient import Quotient


@dataclass(frozen=True, eq=False)
class _Regions:
    """Where the values are infinite. Each field is a mask."""

    is_losing: Array
    """By state: worth -inf, since every policy may end in a component that loses."""
    is_gaining: Array
    """By state: worth inf, since a policy may reach a gaining component and never risks -inf."""
    safe_rows: Array
    """By row: those that cannot lead to a losing state."""

    @property
    def is_finite(self) -> Array:
        return np.asarray(~self.is_losing & ~self.is_gaining)


def solve_total(
    operator: MatrixOperator,
    never_stopping: float,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> BoundedValues:
    """The best expected totals, which may be infinite, and a policy that earns them.

    `never_stopping` is added to the total of a run that never stops. It is 0, except that a PRISM
    property makes it inf or -inf. With inf every component gains, and with -inf none can be stayed
    in.
    """
    may_stay = never_stopping == 0

    gains = classify_end_components(
        operator, options.for_subproblem(), monitor.aside(), never_stopping
    )
    if gains.failure:
        return replace(unproved(operator, operator.terminal_values), failure=gains.failure)

    regions = _regions(operator, gains, may_stay)
    is_finite = regions.is_finite

    has_finite_value = gains.zero_gain.containing(np.flatnonzero(is_finite))
    components = gains.zero_gain.only(has_finite_value, operator.pair_states)
    free = measure_components(operator, components, options, monitor)
    if not may_stay:
        free = replace(free, stay_values=np.full(components.count, -np.inf))
    operator.graph.release()
    if is_finite.all():
        answer = solve_collapsed(operator, free, method, options, monitor, guess)
    else:
        quotient = Quotient(operator, free, is_finite, regions.safe_rows)
        answer = solve_on_quotient(quotient, method, options, monitor, guess)
        del quotient
    answer = options.judged(answer, monitor.out_of_time())
    if may_stay and not answer.failure:
        with operator.kernels.without_deadline():
            answer = replace(answer, failure=check_oscillation(operator, free, answer))

    if not is_finite.all():
        answer = _with_infinite_values(operator, answer, gains, regions)
    return prefer_first_without_idling(
        operator, components, answer, options, monitor, may_stay=may_stay
    )


def _regions(operator: MatrixOperator, gains: ComponentGains, may_stay: bool) -> _Regions:
    """A state avoids -inf if some policy is sure to stop, or to end where it does not lose."""
    graph, in_gaining_component = operator.graph, gains.gaining_rows >= 0
    if len(operator.nearest_to_terminal) == operator.n_states:
        # If every state can stop, then trying again and again is sure to.
        is_losing = np.zeros(operator.n_states, bool)
    else:
        good_ends = ~operator.nonterminal | in_gaining_component
        if may_stay:
            good_ends |= gains.zero_gain.members
        is_losing = ~graph.almost_surely_reach(good_ends)
    safe_rows = ~graph.rows_into(is_losing) if is_losing.any() else np.ones(operator.n_rows, bool)
    is_gaining = graph.can_reach(in_gaining_component, safe_rows)
    # A state that can reach a gaining component, but only at the risk of losing, has inf - inf.
    may_gain = graph.nearest_first(in_gaining_component)
    gambles = may_gain[~is_gaining[may_gain]]
    if len(gambles):
        cause = "chance decides between gaining for ever and losing for ever"
        raise NoLimit(int(gambles[0]), cause)
    return _Regions(is_losing, is_gaining, safe_rows)


def _with_infinite_values(
    operator: MatrixOperator, answer: BoundedValues, gains: ComponentGains, regions: _Regions
) -> BoundedValues:
    """A gaining state heads for a gaining component. In a losing one, any action is as bad."""
    in_component = gains.gaining_rows >= 0
    heading_rows = operator.graph.attractor_policy(in_component, regions.safe_rows)
    gaining_rows = np.where(in_component, gains.gaining_rows, heading_rows)
    cases = [regions.is_losing, regions.is_gaining]
    return replace(
        answer,
        values=np.select(cases, [-np.inf, np.inf], answer.values),
        policy_rows=np.select(cases, [operator.offsets[:-1], gaining_rows], answer.policy_rows),
    )
