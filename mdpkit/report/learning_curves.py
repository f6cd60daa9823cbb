"""What can be followed from episode to episode of learning: the choices of `--curve`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote, suggest
from mdpkit.learners.result import Learning
from mdpkit.model.mdp import MDP
from mdpkit.report.measures import per_unit
from mdpkit.simulation import statistics

CurveName = Literal["return", "error", "steps", "policy-value"]
CURVE_NAMES: tuple[CurveName, ...] = get_args(CurveName)
Quantity = CurveName | Literal["weighted-error"]
"""What a curve shows. For prediction with features, the curve `error` shows the weighted one."""
ERRORS = ("error", "weighted-error")
SCORED_CURVES = (*ERRORS, "policy-value")
"""These need the exact answer, and are known only at the checkpoints."""


class Curve(NamedTuple):
    """A quantity that was measured as learning went on."""

    episodes: Array
    """The episodes in or after which it was measured, counted from 1."""
    samples: Array
    """The measurements, by run and by each of those episodes."""
    label: str

    def averages(self) -> Array:
        """Return each run's mean over the episodes."""
        return statistics.mean(self.samples.T)


def curve_names(given: str | Sequence[str]) -> list[CurveName]:
    """Return the curves that are asked for. Any text may name several, with commas."""
    texts = given if isinstance(given, list | tuple) else [given]
    names = [name.strip() for text in texts for name in str(text).split(",")]
    known = {str(name): name for name in CURVE_NAMES}
    for name in names:
        if name not in known:
            raise input_error(f"there is no curve {quote(name)}", remedy=suggest(name, known))
    return [known[name] for name in dict.fromkeys(names)]


def check_curves(names: Sequence[CurveName], mdp: MDP | None) -> None:
    """Refuse a curve that needs the exact answer, if there is no model to give one."""
    for name in names:
        if mdp is None and name in SCORED_CURVES:
            raise input_error(
                f"the curve {name} needs a model, and this environment gives only samples",
                remedy="Choose return or steps.",
            )


def usual_curves(mdp: MDP | None) -> list[CurveName]:
    """Return the curves to show where none is asked for, the most telling first."""
    return ["return", "steps"] if mdp is None else ["error", "return"]


def quantities_for(names: Sequence[CurveName], runs: Sequence[Learning]) -> list[Quantity]:
    """Return what each curve shows. The error is weighted only if it can be for all the results."""
    is_weighted = all(run.weighted_error is not None for run in runs)
    return ["weighted-error" if name == "error" and is_weighted else name for name in names]


def curve_of(run: Learning, name: Quantity) -> Curve:
    """Return one of a result's curves."""
    history = run.history
    every_episode = np.arange(1, len(history) + 1)
    if name == "return":
        return Curve(every_episode, history.returns, f"{_return_name(run.mdp)} while learning")
    if name == "steps":
        return Curve(every_episode, history.lengths, "steps per episode")
    if name == "policy-value":
        return Curve(history.checkpoints, history.policy_values, "exact value of the policy")
    if name == "weighted-error":
        return Curve(history.checkpoints, history.weighted_errors, "rms error, weighted by visits")
    return Curve(history.checkpoints, history.errors, "rms error of the values")


def key_of(name: Quantity) -> str:
    """Return a curve's name as it stands in a key of JSON or a heading of CSV."""
    return name.replace("-", "_")


def _return_name(mdp: MDP | None) -> str:
    """Return what an episode's return is called under the model's criterion and objective."""
    if mdp is None:
        return "return"
    if mdp.is_average:
        return f"{mdp.objective} {per_unit(mdp)}"
    return "total cost" if mdp.sign < 0 else "return"
