"""The values, the Q values and the policy of a page's states, at each of its times."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of, ranges, reduce_rows
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import action_sets, rows_at, spread
from mdpkit.pages.window import Window
from mdpkit.solvers.criteria.finite_horizon import solve_finite_horizon
from mdpkit.solvers.criteria.problem import Problem
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.of_models import solving
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.horizon import Stage
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.timeline import repeat_induction

_ROUNDING = 1e-13
"""Two Q values whose relative difference is less than this count as equal."""


class PageStage(NamedTuple):
    """One time. Each state has a list of *choices*, which are its actions from best to worst."""

    time: int
    values: Array
    """By state, in the user's terms. Under `average` it is the bias."""
    counts: Array
    """By state, the number of its choices."""
    omitted: Array
    """By state, how many worse actions were left out."""
    rows: Array
    """By choice, its row in the model."""
    q: Array
    """By choice, in the user's terms. It is NaN where an action has no Q value."""
    gaps: Array
    """By choice, how much worse it is than the best. Within the error bound it is 0."""
    weights: Array
    """By choice, the probability that the policy takes it."""


def stages_of(solution: Solution, window: Window) -> list[PageStage]:
    """A stage for each of the window's times, and under a horizon, one more for its end."""
    mdp = solution.mdp
    if mdp.horizon is None or not solution.converged:
        is_bias = solution.bias is not None
        values = solution.next_values if is_bias else solution.values
        errors = solution.next_errors if is_bias else solution.errors
        q = mdp.sign * solution.q_values
        if mdp.is_average:
            q[q == -np.inf] = np.nan  # The action changes the gain.
        return [_stage(solution, window, 0, mdp.sign * values, errors, q)]

    found: dict[int, PageStage] = {}

    def keep(stage: Stage) -> None:
        q = spread(mdp, stage.time, stage.q, np.nan)
        found[stage.time] = _stage(solution, window, stage.time, stage.values, stage.errors, q)

    is_found_again = solution.is_optimal and not mdp.question.constraints
    policy = None if is_found_again else solution.policy
    is_steady = not mdp.depends_on_time and (policy is None or policy.n_times == 1)
    if is_steady and mdp.question.logit is None and len(window.times) < mdp.horizon:
        _induce_at_both_ends(solution, policy, window.times, keep)
    else:
        repeat_induction(mdp, policy, solution.tolerance, keep, set(window.times))
    final_values = mdp.sign * mdp.horizon_values[window.states] + 0.0
    zeros, nothing = np.zeros(len(window.states), np.int64), np.zeros(0)
    end = PageStage(mdp.horizon, final_values, zeros, zeros, zeros[:0], nothing, nothing, nothing)
    return [*(found[time] for time in window.times), end]


def _induce_at_both_ends(
    solution: Solution, policy: Policy | None, times: list[int], keep: Callable[[Stage], None]
) -> None:
    """Show `keep` the first and the last times of a model that is the same at all of them.

    An induction that nobody watches is compiled, so the times between cost little.
    """
    mdp, horizon = solution.mdp, solution.mdp.horizon
    assert horizon is not None
    n_first = sum(time == place for place, time in enumerate(times))
    n_last, options = len(times) - n_first, Options(solution.tolerance)

    with solving(mdp.at_time(0)) as operator:
        problem = Problem.of(mdp, operator, policy)

        def show(first_time: int, stage: Stage) -> None:
            keep(stage._replace(time=first_time + stage.time, q=operator.q(stage.next_values)))

        if n_last:
            solve_finite_horizon(
                problem, n_last, options, Monitor(), partial(show, horizon - n_last)
            )
        later = solve_finite_horizon(problem, horizon - n_first, options, Monitor())
        earlier = replace(problem, horizon_values=later.answer.values)
        solve_finite_horizon(earlier, n_first, options, Monitor(), partial(show, 0))


def _stage(
    solution: Solution, window: Window, time: int, values: Array, errors: Array, q: Array
) -> PageStage:
    """Pick the window's part of one time. `values` and `q` are the whole model's, in rewards."""
    mdp, states = solution.mdp, window.states
    all_weights = solution.policy.weights_at(time)
    rows, counts = _available_rows(window, time)
    scores = np.where(np.isnan(q[rows]), -np.inf, q[rows])
    best = reduce_rows(np.maximum, scores, offsets_of(counts), 0.0)

    kept = _leading(scores, all_weights[rows] > 0, counts, window.most_actions)
    kept_counts = np.minimum(counts, window.most_actions)
    owners = owners_of(offsets_of(kept_counts))
    rows, scores = rows[kept], scores[kept]

    # The errors of a solve that missed its tolerance would hide every difference.
    noise = np.broadcast_to(errors if solution.converged else 0.0, mdp.n_states)[states]
    noise = np.where(np.isfinite(noise), noise, 0.0)
    with np.errstate(invalid="ignore"):
        gaps = np.where(scores == best[owners], 0.0, best[owners] - scores)
        is_tie = np.isfinite(gaps) & (gaps <= 2 * noise[owners] + _ROUNDING * np.abs(scores))
    gaps[is_tie] = 0.0
    order = np.lexsort((-all_weights[rows], gaps, owners))
    rows = rows[order]

    def shown(rewards: Array, noise: Array) -> Array:
        return np.where(np.abs(rewards) <= noise, 0.0, mdp.sign * rewards)

    return PageStage(
        time=time,
        values=shown(values[states], noise),
        counts=kept_counts,
        omitted=counts - kept_counts,
        rows=rows,
        q=shown(q[rows], noise[owners]),
        gaps=gaps[order],
        weights=all_weights[rows],
    )


def _available_rows(window: Window, time: int) -> tuple[Array, Array]:
    """The model's rows that the window's states have at a time, and how many each state has."""
    mdp, states = window.mdp, window.states
    firsts, ends = mdp.state_offsets[states], mdp.state_offsets[states + 1]
    if action_sets(mdp) is None:
        return ranges(firsts, ends - firsts), ends - firsts
    available = rows_at(mdp, time)
    firsts, ends = np.searchsorted(available, [firsts, ends])
    return available[ranges(firsts, ends - firsts)], ends - firsts


def _leading(scores: Array, is_taken: Array, counts: Array, most: int) -> Array:
    """Mark at most `most` rows of each state: those that the policy takes, and then the best."""
    offsets = offsets_of(counts)
    is_kept = np.repeat(counts <= most, counts)
    for state in np.flatnonzero(counts > most).tolist():
        own = slice(offsets[state], offsets[state + 1])
        ranked = np.lexsort((-scores[own], ~is_taken[own]))
        is_kept[own][ranked[:most]] = True
    return is_kept
