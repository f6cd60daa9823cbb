"""The values and the policy after a few of a method's iterations, chosen for a picture.

The model is solved first. An iterate's distance from that solution, plus the solution's own bound,
is then a proven bound on the error of the very values that are drawn. The bound in a solve's
history is not: it is for the corrected values that the solve would report if it stopped there.

Value iteration and backward induction run as in a textbook, and keep only the chosen iterations.
Any other method is replayed from the history of a solve, whose length is limited.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.base.text import counted
from mdpkit.model.policy import Policy, likeliest_actions
from mdpkit.solvers.criteria.finite_horizon import solve_finite_horizon
from mdpkit.solvers.criteria.problem import Problem
from mdpkit.solvers.linear.long_run import APERIODIC_STEP
from mdpkit.solvers.logit import soft_induction
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.registry import MethodName
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.of_models import solving
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.horizon import Stage
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import evaluate, solve
from mdpkit.solvers.timed.equivalent import Equivalent

_VISIBLE_ERROR = 1e-3
"""A run ends when its error is below this share of the values, which no picture would show."""
_MOST_SWEEPS = 10_000
_MOST_SWEPT_ENTRIES = 2_000_000_000
"""A run of value iteration ends after reading so many probabilities, which takes seconds."""
_MOST_IN_HISTORY = 1_000
_MOST_VALUES_IN_HISTORY = 10_000_000


@dataclass(frozen=True, eq=False)
class Iterate:
    """What one frame shows. Each array has an item for each state."""

    label: str
    values: Array
    """In the user's terms. Under `average` they are relative to the likeliest initial state's."""
    actions: Array
    """Indices into the model's actions, with -1 where there is none, or none is preferred yet."""
    error_bound: float
    """For the states whose true values are finite. Under `average` it is for the gain."""
    number: int | None = None
    """How many iterations have been made. The solution and the steps of an induction have none."""


def thinned(last: int, most: int) -> list[int]:
    """Return at most `most` of the numbers from 1 to `last`: each at first, and then ever fewer.

    Every gap is the same share of the way so far, unless that would be less than 1.
    """
    kept = [0]
    while kept[-1] < last:
        following, n_left = kept[-1] + 1, most - len(kept) + 1
        ratio = (last / max(1, kept[-1])) ** (1 / n_left)
        kept.append(last if n_left == 1 else max(following, round(kept[-1] * ratio)))
    return kept[1:]


def value_iterates(
    solution: Solution, most: int, most_entries: int = _MOST_SWEPT_ENTRIES
) -> list[Iterate]:
    """Return the values of 0, some sweeps of value iteration from there, and the solution."""
    mdp = solution.mdp
    model, followed, time_unit = mdp, _followed(solution), 1.0
    if mdp.timing is not None:
        equivalent = Equivalent.of(mdp)
        model, time_unit = equivalent.model, equivalent.steps_per_time
        followed = None if followed is None else equivalent.policy_of(followed)
    with solving(model) as whole:
        operator = whole if followed is None else whole.induced_by(followed)
        most_sweeps = np.clip(most_entries // max(1, operator.n_entries), most, _MOST_SWEEPS)

        def in_user_terms(by_state: Array) -> Array:
            return np.asarray(mdp.sign * by_state[: mdp.n_states] + 0.0)

        # The first run finds how many sweeps there are, and the second keeps some of them.
        # An infinite value is never neared, so every frame goes to showing it grow.
        last, fewest = 0, most - 2 if np.isinf(solution.values).any() else 1
        for sweep in itertools.islice(_sweeps(operator, mdp.is_average), 1, most_sweeps + 1):
            last += 1
            if last >= fewest and _is_close(solution, in_user_terms(sweep.estimate)):
                break
        wanted, iterates = {0, *thinned(last, most - 2)}, []
        for number, sweep in zip(range(last + 1), _sweeps(operator, mdp.is_average), strict=False):
            if number not in wanted:
                continue
            if followed is not None:
                actions = _actions_of(solution.policy, 0)
            else:
                actions = np.append(model.pair_actions, -1)[_preferred_rows(operator, sweep.q)]
            values = _drawn(solution, in_user_terms(sweep.values) / time_unit)
            bound = _error_bound(solution, in_user_terms(sweep.estimate))
            iterates.append(_numbered(number, values, actions[: len(values)], bound))
    return [*iterates, _final(solution)]


@dataclass(frozen=True, eq=False)
class _Sweep:
    """One iteration of value iteration, in rewards."""

    values: Array
    q: Array
    """The Q values from which `values` came."""
    estimate: Array
    """Of the solution's values: `values`, or under `average` `T V - V`, which nears the gain."""


def _sweeps(operator: Operator, is_average: bool) -> Iterator[_Sweep]:
    """Yield the start and each sweep from it, for ever.

    Under `average` a sweep goes only part of the way, so that a periodic model settles too.
    """
    values = np.zeros(operator.n_states) if is_average else operator.terminal_values
    q = np.zeros(operator.n_rows)
    while True:
        next_q = operator.q(values)
        best = operator.best(next_q, values)
        yield _Sweep(values, q, best - values if is_average else values)
        values = values + APERIODIC_STEP * (best - values) if is_average else best
        q = next_q


def _preferred_rows(operator: Operator, q: Array) -> Array:
    """Return each state's first best row, or -1 if it has a choice and all rows are as good."""
    best, worst = operator.best(q), -operator.best(-q)
    floor = best - operator.rounding * np.abs(best)
    is_undecided = (worst >= floor) & (operator.row_counts > 1)
    return np.where(is_undecided, -1, operator.first_at_least(q, floor))


def method_iterates(
    solution: Solution, method: MethodName | Method, most: int, time_limit: float | None = None
) -> tuple[str, list[Iterate]]:
    """Return the name of the method that ran, and some of its iterations with the solution last."""
    mdp, followed = solution.mdp, _followed(solution)
    limit = int(np.clip(_MOST_VALUES_IN_HISTORY // mdp.n_states, most, _MOST_IN_HISTORY))
    start = partial(solve, mdp) if followed is None else partial(evaluate, mdp, followed)
    run = _best_of(lambda: start(method, history=True, max_iterations=limit, time_limit=time_limit))
    close = (k for k, each in enumerate(run.history, 1) if _is_close(solution, each.values))
    # The last steps of policy iteration change the values little, but are worth any spare frames.
    last = min(len(run.history), max(most - 1, next(close, len(run.history))))
    iterates = []
    for number in thinned(last, most - 1):
        iteration = run.history[number - 1]
        values = iteration.values
        if mdp.is_average:  # A history then has only the gains.
            values = _best_of(partial(evaluate, mdp, iteration.policy)).next_values
        actions = _actions_of(iteration.policy, 0)
        bound = _error_bound(solution, iteration.values)
        iterates.append(_numbered(number, _drawn(solution, values), actions, bound))
    return run.method, [*iterates, _final(solution)]


def induction_iterates(solution: Solution, most: int) -> list[Iterate]:
    """Return the values when the horizon ends, and some steps of backward induction to time 0."""
    mdp, horizon = solution.mdp, solution.mdp.horizon
    assert horizon is not None
    wanted = set(thinned(horizon, most - 1))
    final_values, no_actions = mdp.sign * mdp.horizon_values + 0.0, np.full(mdp.n_states, -1)
    at_end = Iterate(f"time {horizon:,}, the end", final_values, no_actions, 0.0)
    by_time = {horizon: at_end}  # An induction may be made twice, for a tighter bound.

    def keep(stage: Stage) -> None:
        if horizon - stage.time in wanted:
            label = f"time {stage.time:,}, {counted(horizon - stage.time, 'step')} left"
            values = mdp.sign * stage.values + 0.0
            actions = _actions_of(solution.policy, stage.time)
            by_time[stage.time] = Iterate(label, values, actions, max_abs(stage.errors))

    options = Options(solution.tolerance)
    with solving(mdp.at_time(0)) as operator:
        problem = Problem.of(mdp, operator, _followed(solution))
        if mdp.question.logit is None:
            solve_finite_horizon(problem, horizon, options, Monitor(), keep)
        else:
            soft_induction(mdp, problem, options, Monitor(), keep)
    return list(by_time.values())


def _numbered(number: int, values: Array, actions: Array, error_bound: float) -> Iterate:
    return Iterate(f"iteration {number:,}", values, actions, error_bound, number)


def _best_of(run: Callable[[], Solution]) -> Solution:
    """Return the result of a solve, even if that misses its tolerance."""
    try:
        return run()
    except ConvergenceError as cut_short:
        return cut_short.result


def _followed(solution: Solution) -> Policy | None:
    """Return the policy that was evaluated, or None if the best one was sought."""
    return None if solution.is_optimal else solution.policy


def _actions_of(policy: Policy, time: int) -> Array:
    """Return each state's likeliest action, or -1 where all of its several are equally likely."""
    mdp, actions = policy.mdp, likeliest_actions(policy, time)
    if policy.weights is None:
        return actions
    counts = np.diff(mdp.state_offsets)
    is_uneven = ~np.isclose(policy.weights_at(time) * counts[mdp.pair_states], 1)
    has_favourite = np.bincount(mdp.pair_states, is_uneven, mdp.n_states) > 0
    return np.where(has_favourite | (counts == 1), actions, -1)


def _final(solution: Solution) -> Iterate:
    values, actions = _drawn(solution, solution.next_values), _actions_of(solution.policy, 0)
    return Iterate("solution", values, actions, solution.error_bound)


def _drawn(solution: Solution, values: Array) -> Array:
    """Return the values to draw. Under `average`, only their differences mean anything."""
    mdp = solution.mdp
    return values - values[mdp.start.argmax()] if mdp.is_average else values


def _error_bound(solution: Solution, estimate: Array) -> float:
    """Bound the error of an estimate of the solution's values, where those are finite."""
    is_finite = np.isfinite(solution.values)
    distances = np.abs(estimate[is_finite] - solution.values[is_finite])
    return max_abs(distances + solution.errors[is_finite])


def _is_close(solution: Solution, estimate: Array) -> bool:
    size = max_abs(solution.values[np.isfinite(solution.values)])
    return _error_bound(solution, estimate) <= max(_VISIBLE_ERROR * size, 2 * solution.error_bound)
