"""Everything that a page's script reads, and the notes on what the page leaves out."""

from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, positions_in, sorted_set
from mdpkit.base.text import counted
from mdpkit.model.criterion import TimeHorizon
from mdpkit.pages.budget import Budget, brief
from mdpkit.pages.iterations import iteration_data
from mdpkit.pages.layout import action_data, layout_data
from mdpkit.pages.learning import LearnerSettings, learning_data
from mdpkit.pages.packing import Exact
from mdpkit.pages.stages import PageStage, stages_of
from mdpkit.pages.successors import NOT_LISTED, successor_data
from mdpkit.pages.window import Window, window_of
from mdpkit.solvers.solution import Solution


class Contents(NamedTuple):
    """The data for the script, as nested dicts of arrays, and sentences for the reader."""

    data: dict[str, Any]
    notes: list[str]


def contents_of(
    solution: Solution, centre: int, learner: LearnerSettings, budget: Budget
) -> Contents:
    """Gather as much around the state `centre` as the budget allows."""
    mdp = solution.mdp
    window = window_of(solution, centre, budget)
    stages = stages_of(solution, window)
    by_choice, lists = successor_data(window, stages, budget)
    choices = by_choice | {
        "actions": mdp.pair_actions[_joined(stages, "rows")],
        "q": Exact(_joined(stages, "q")),
        "gaps": _joined(stages, "gaps"),
        "weights": _joined(stages, "weights"),
    }
    methods = iteration_data(solution, window, budget)
    learning = learning_data(solution, window, learner, budget)
    used_actions = _renumber_actions([choices, learning, *methods])
    layout = layout_data(window)
    data = {
        "model": _model_data(solution, window),
        "actions": action_data(mdp, used_actions, layout.pop("arrows")),
        "layout": layout,
        "stages": {
            "times": [stage.time for stage in stages],
            "values": Exact(_joined(stages, "values")),
            "counts": _joined(stages, "counts"),
            "omitted": _joined(stages, "omitted"),
        },
        "choices": choices,
        "lists": lists,
        "methods": methods,
        "learning": learning,
    }
    return Contents(data, _notes(solution, window, data))


def _joined(stages: list[PageStage], field: str) -> Array:
    return np.concatenate([getattr(stage, field) for stage in stages])


def _renumber_actions(parts: list[dict[str, Any]]) -> Array:
    """Number the actions that occur in these parts from 0, and return their indices in the model.

    A model can have a million actions, of which the page then names only these.
    """
    places = [(part, key) for part in parts for key in part if key.lower().endswith("actions")]
    used = sorted_set(np.concatenate([part[key] for part, key in places]))
    used = used[used >= 0]
    for part, key in places:
        part[key] = positions_in(used, part[key])
    return used


def _model_data(solution: Solution, window: Window) -> dict[str, Any]:
    mdp, states = solution.mdp, window.states
    gains = solution.values[states]
    has_bias = solution.bias is not None and not np.isnan(solution.bias).all()
    spread_of_gains = np.ptp(gains) if mdp.is_average else 0.0
    own_times = solution.at_own_times().times if len(window.times) == mdp.horizon else None
    return {
        "objective": mdp.objective,
        "discount": mdp.discount,
        "horizon": mdp.horizon,
        "hasActions": mdp.has_actions,
        "isOptimal": solution.is_optimal,
        "hasConverged": solution.converged,
        "isWhole": window.is_whole,
        "isTimed": mdp.timing is not None,
        "hasTimeHorizon": isinstance(mdp.criterion, TimeHorizon),
        "gains": Exact(gains) if mdp.is_average else None,
        "drawsGain": mdp.is_average
        and bool(not has_bias or spread_of_gains > 2 * solution.error_bound),
        "hasBias": has_bias,
        "terminal": mdp.terminal[states],
        "centre": window.centre,
        "start": None if mdp.initial is None else mdp.initial[states],
        "ownTimes": None if own_times is None else own_times[states],
        "remark": _remark_on_q(solution),
    }


def _remark_on_q(solution: Solution) -> str:
    """What a reader must know to understand this model's Q values and gaps."""
    mdp, remarks = solution.mdp, []
    if mdp.is_average:
        remarks.append("Q values are relative, as the bias is.")
    if mdp.question.constraints:
        remarks.append("Q values and gaps leave the constraints out, so the policy may show a gap.")
    elif not solution.is_optimal:
        remarks.append("Q values are those of following this policy afterwards.")
    if mdp.question.logit is not None:
        remarks.append("Q values and gaps leave out this step's logit shock.")
    return " ".join(remarks)


def _notes(solution: Solution, window: Window, data: dict[str, Any]) -> list[str]:
    """A sentence or two for each way in which the page holds less than the model."""
    mdp, notes = solution.mdp, []
    if not window.is_whole:
        centre = brief(data["layout"]["names"][window.centre])
        notes.append(
            f"This page holds a slice: {len(window.states):,} of the {mdp.n_states:,} states, "
            f"around {centre}. Its numbers are those of the whole model. Successors outside the "
            "slice are shown as one probability, and an episode stops when it reaches one."
        )
    if mdp.horizon is not None and not solution.converged:
        notes.append("The page holds only time 0, since the solve did not finish.")
    elif mdp.horizon is not None and len(window.times) < mdp.horizon:
        n_first = sum(time == place for place, time in enumerate(window.times))
        notes.append(
            f"The page holds the first {n_first:,} and the last {len(window.times) - n_first:,} "
            f"of the {mdp.horizon:,} times. An episode stops where they break off."
        )
    if data["stages"]["omitted"].any():
        actions = counted(window.most_actions, "action")
        notes.append(f"A state lists at most {actions}: the policy's, and then the best.")
    if data["lists"]["unlikely"].any():
        notes.append(
            "Some actions list only their likeliest successors. The others are shown as one "
            "probability, and an episode stops when it draws one of them."
        )
    if (data["choices"]["lists"] == NOT_LISTED).any():
        notes.append(
            "Some actions have too many successors to work out. The policy's actions and the "
            "nearest states come first, and the others cannot be followed or played."
        )
    return notes
