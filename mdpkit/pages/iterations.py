"""The iterations that a page steps through, which are a solver's own `history`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError
from mdpkit.base.text import counted
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.policy import Policy
from mdpkit.pages.budget import Budget
from mdpkit.pages.packing import Exact
from mdpkit.pages.window import Window
from mdpkit.report.grid import bound
from mdpkit.solvers.solution import ConvergenceError, Iteration, Solution
from mdpkit.solvers.solve import evaluate, solve

_MOST_ITERATIONS = 200
_FEWEST_ITERATIONS = 3
_MOST_NUMBERS_HELD = 20_000_000
"""A history has the values of all the model's states, even if the page takes only some."""
_MOST_ENTRIES_SWEPT = 500_000_000
_MOST_ENTRIES_FACTORISED = 300_000
"""Policy iteration solves a linear system at each step, which can take far longer than `auto`."""
_MOST_SECONDS = 3.0


def iteration_data(solution: Solution, window: Window, budget: Budget) -> list[dict[str, Any]]:
    """For each method, its `title`, and either its iterations or the `reason` why it has none.

    Under a horizon there are none here, since backward induction's iterations are the stages.
    """
    mdp = solution.mdp
    if mdp.horizon is not None:
        return []
    if solution.is_optimal:
        methods = {"Value iteration": "value-iteration", "Policy iteration": "policy-iteration"}
        if not mdp.has_actions:
            del methods["Policy iteration"]
    else:
        methods = {"Iterative policy evaluation": "value-iteration"}
    return [
        {"title": title} | _method_data(solution, method, window, budget)
        for title, method in methods.items()
    ]


def _method_data(solution: Solution, method: Any, window: Window, budget: Budget) -> dict[str, Any]:
    mdp = solution.mdp
    n_entries = sum(factor.nnz for factor in mdp.factors)
    most = min(
        _MOST_ITERATIONS,
        _MOST_NUMBERS_HELD // mdp.n_states,
        _MOST_ENTRIES_SWEPT // max(1, n_entries),
    )
    is_costly = method == "policy-iteration" and n_entries > _MOST_ENTRIES_FACTORISED
    if reason := _why_not(solution, method):
        return {"reason": reason}
    if is_costly or most < _FEWEST_ITERATIONS:
        return {"reason": "the model is so large that it would take much longer than the solve"}

    most = min(most, max(1, budget.iterates // len(window.states)))
    run = partial(solve, mdp) if solution.is_optimal else partial(evaluate, mdp, solution.policy)
    try:
        result = run(
            method,
            tolerance=solution.tolerance,
            max_iterations=most,
            time_limit=_MOST_SECONDS,
            history=True,
        )
    except ConvergenceError as error:
        result = error.result
    except SpecError as error:
        return {"reason": error.problems[0].message}
    if not result.history:
        return {"reason": "it made no iterations here"}
    return _frames(result.history[:most], window) | {"ending": _ending(result)}


def _why_not(solution: Solution, method: str) -> str | None:
    mdp = solution.mdp
    if isinstance(mdp.criterion, TimeHorizon):
        return "a horizon in continuous time is solved by a differential equation"
    if solution.is_optimal and mdp.question.constraints:
        return "under constraints, the optimum mixes the policies of several solves"
    if solution.is_optimal and mdp.question.logit is not None and method == "value-iteration":
        return "the soft Bellman equation of logit choice is solved by policy iteration"
    return None


def _ending(result: Solution) -> str:
    iterations = counted(len(result.history), "iteration")
    if result.converged:
        return f"It ends after {iterations}, with an error of at most {bound(result.error_bound)}."
    return f"The page stops after {iterations}, before the method has reached the tolerance."


def _frames(history: Sequence[Iteration], window: Window) -> dict[str, Any]:
    return {
        "values": Exact(np.concatenate([each.values[window.states] for each in history])),
        "actions": np.concatenate([_actions(each.policy, window) for each in history]),
        "bounds": [
            bound(each.error_bound) if np.isfinite(each.error_bound) else None for each in history
        ],
    }


def _actions(policy: Policy, window: Window) -> Array:
    """The action of each of the window's states, or -1. A policy that draws shows none."""
    if policy.ranks is None:
        return np.full(len(window.states), -1)
    mdp, states = window.mdp, window.states
    actions = np.full(len(states), -1)
    acts = ~mdp.terminal[states]
    actions[acts] = mdp.pair_actions[(mdp.state_offsets[states] + policy.ranks[0, states])[acts]]
    return actions
