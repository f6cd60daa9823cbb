"""The iterations that a page steps through, which are those that `plot --iterations` draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.errors import SpecError
from mdpkit.model.criterion import TimeHorizon
from mdpkit.pages.budget import Budget
from mdpkit.pages.packing import Exact
from mdpkit.pages.window import Window
from mdpkit.plots.iterates import Iterate, method_iterates, value_iterates
from mdpkit.report.grid import bound
from mdpkit.solvers.methods.registry import MethodName
from mdpkit.solvers.solution import Solution

_MOST_FRAMES = 200
_FEWEST_FRAMES = 3
_MOST_NUMBERS_HELD = 20_000_000
"""A frame has the values of all the model's states, even if the page takes only some."""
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
    methods: dict[str, MethodName] = {"Iterative policy evaluation": "value-iteration"}
    if solution.is_optimal:
        methods = {"Value iteration": "value-iteration"}
        if mdp.has_actions:
            methods["Policy iteration"] = "policy-iteration"
    return [
        {"title": title} | _method_data(solution, method, window, budget)
        for title, method in methods.items()
    ]


def _method_data(
    solution: Solution, method: MethodName, window: Window, budget: Budget
) -> dict[str, Any]:
    mdp = solution.mdp
    n_entries = sum(factor.nnz for factor in mdp.factors)
    most = min(
        _MOST_FRAMES,
        _MOST_NUMBERS_HELD // mdp.n_states,
        _MOST_ENTRIES_SWEPT // max(1, n_entries),
    )
    is_costly = method == "policy-iteration" and n_entries > _MOST_ENTRIES_FACTORISED
    if reason := _why_not(solution, method):
        return {"reason": reason}
    if is_costly or most < _FEWEST_FRAMES:
        return {"reason": "the model is so large that it would take much longer than the solve"}

    most = min(most, max(_FEWEST_FRAMES, budget.iterates // len(window.states)))
    try:
        if method == "value-iteration" and mdp.question.logit is None:
            iterates = value_iterates(solution, most, _MOST_ENTRIES_SWEPT)
        else:
            _, iterates = method_iterates(solution, method, most, _MOST_SECONDS)
    except SpecError as error:
        return {"reason": error.problems[0].message}
    if len(iterates) == 1:
        return {"reason": "it made no iterations here"}
    return _frames(iterates, window)


def _why_not(solution: Solution, method: str) -> str | None:
    mdp = solution.mdp
    if not solution.converged:
        return "the solve did not finish"
    if isinstance(mdp.criterion, TimeHorizon):
        return "a horizon in continuous time is solved by a differential equation"
    if solution.is_optimal and mdp.question.constraints:
        return "under constraints, the optimum mixes the policies of several solves"
    if solution.is_optimal and mdp.question.logit is not None and method == "value-iteration":
        return "the soft Bellman equation of logit choice is solved by policy iteration"
    return None


def _frames(iterates: Sequence[Iterate], window: Window) -> dict[str, Any]:
    """The iterates by column. The last is the solution, and has no number."""
    return {
        "numbers": [each.number for each in iterates],
        "values": Exact(np.concatenate([each.values[window.states] for each in iterates])),
        "actions": np.concatenate([each.actions[window.states] for each in iterates]),
        "bounds": [
            bound(each.error_bound) if np.isfinite(each.error_bound) else None for each in iterates
        ],
    }
