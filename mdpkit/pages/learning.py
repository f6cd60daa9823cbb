"""A learner's first episodes, as a page steps through them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.blocks import n_stored
from mdpkit.base.errors import SpecError
from mdpkit.learners.registry import LearnerName, learner_named
from mdpkit.learners.replay import Replay, replay
from mdpkit.learners.result import left_out_by_learners
from mdpkit.model.mdp import MDP
from mdpkit.pages.budget import Budget
from mdpkit.pages.window import Window
from mdpkit.solvers.solution import Solution

DEFAULT_EPISODES = 50
_STEPS_IF_IT_STOPS = 300
_STEPS_IF_ENDLESS = 50
_STEPS_PER_EPISODE = 120
"""A run stops early once its episodes have had this many steps on average."""
_MOST_STEPS = 50_000
_MOST_TABLE_SIZE = 50_000
_MOST_ENTRIES = 2_000_000


@dataclass(frozen=True)
class LearnerSettings:
    """Which run a page shows. Without a `method`, it is one with traces if any applies."""

    method: LearnerName | None = None
    episodes: int = DEFAULT_EPISODES
    seed: int = 0


def learning_data(
    solution: Solution, window: Window, settings: LearnerSettings, budget: Budget
) -> dict[str, Any]:
    """The steps of a run, or the `reason` why there is none.

    Raises:
        SpecError: If the user chose a method that does not apply.
    """
    mdp = solution.mdp
    n_entries = sum(map(n_stored, mdp.at_time(0).factors))
    n_times = mdp.horizon or 1
    n_entries *= n_times if mdp.depends_on_time else 1
    if not window.is_whole or mdp.n_pairs * n_times > _MOST_TABLE_SIZE or n_entries > _MOST_ENTRIES:
        return {"reason": "the model is too large for a table to learn much in a few episodes"}
    if not mdp.start[~mdp.terminal].any():
        return {"reason": "every episode is over at its start"}

    method = settings.method or _default_method(solution)
    is_prediction = learner_named(method).is_prediction
    max_steps = _STEPS_IF_IT_STOPS if mdp.terminal.any() or mdp.horizon else _STEPS_IF_ENDLESS
    try:
        run = replay(
            mdp,
            method,
            policy=solution.policy if is_prediction else None,
            episodes=settings.episodes,
            max_steps=max_steps,
            seed=settings.seed,
            most_steps=min(_MOST_STEPS, _STEPS_PER_EPISODE * max(settings.episodes, 3)),
            most_numbers=budget.learned,
        )
    except SpecError as error:
        if settings.method is not None:
            raise
        return {"reason": error.problems[0].message}
    return _run_data(run) | {
        "method": method,
        "isPrediction": is_prediction,
        "about": _about(mdp, run, method, settings),
        "notes": [f"{note[0].upper()}{note[1:]}." for note in left_out_by_learners(mdp)],
    }


def _default_method(solution: Solution) -> LearnerName:
    if solution.mdp.is_average:
        return "q-learning"
    return "sarsa-lambda" if solution.is_optimal and solution.mdp.has_actions else "td-lambda"


def _about(mdp: MDP, run: Replay, method: str, settings: LearnerSettings) -> str:
    text = f"{method} with its default settings and seed {settings.seed}, "
    text += f"in episodes of at most {run.max_steps:,} steps."
    if len(run.returns) < settings.episodes:
        text += f" The page holds the first {len(run.returns):,} of {settings.episodes:,} episodes."
    if mdp.is_average:
        text += " Its values are relative ones, and match the bias only up to a constant."
    return text


def _run_data(run: Replay) -> dict[str, Any]:
    """The run by column. A *cell* is `time * n_states + state`, with time 0 without a horizon."""
    steps = run.steps

    def each(field: str) -> Array:
        return np.array([getattr(step, field) for step in steps])

    def joined(field: str) -> Array:
        return np.concatenate([getattr(step, field) for step in steps])

    return {
        "returns": run.returns,
        "lengths": run.lengths,
        "firstValues": run.first_values,
        "firstActions": run.first_actions,
        "states": each("state"),
        "actions": each("action"),
        "payoffs": each("reward"),
        "nextStates": each("next_state"),
        "errors": each("td_error"),
        "changeCounts": np.array([len(step.changed) for step in steps]),
        "changedCells": joined("changed"),
        "changedValues": joined("values"),
        "changedActions": joined("actions"),
        "traceCounts": np.array([len(step.traced) for step in steps]),
        "tracedCells": joined("traced"),
        "traces": joined("traces"),
    }
