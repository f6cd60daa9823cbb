"""`plot_iterations`: how a method's values and policy change from one iteration to the next."""

from os import PathLike
from pathlib import Path

import numpy as np

from mdpkit.base.checks import checked_integer
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.mdp import MDP
from mdpkit.plots import style
from mdpkit.plots.frames import Figure, Frames
from mdpkit.plots.iterates import induction_iterates, method_iterates, value_iterates
from mdpkit.plots.layout import Fix, slice_to_draw, title_of, value_name
from mdpkit.report.slices import Slice
from mdpkit.solvers.arguments import check_model
from mdpkit.solvers.methods.backward_induction import BackwardInduction
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.registry import METHODS, MethodName, check_solves, named_method
from mdpkit.solvers.methods.value_iteration import ValueIteration
from mdpkit.solvers.policy_forms import PolicyLike
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import evaluate, solve

FORMATS = (*style.FORMATS, ".gif")

_FRAMES_ON_A_SHEET = 12
_FRAMES_IN_AN_ANIMATION = 30
_FEWEST_FRAMES = 3
_MOST_FRAMES = 100


def plot_iterations(
    mdp: MDP,
    path: str | PathLike[str] | None = None,
    *,
    method: MethodName | Method | None = None,
    policy: PolicyLike = None,
    frames: int | None = None,
    x: str | None = None,
    y: str | None = None,
    fix: Fix = None,
    choice: str | None = None,
) -> Figure:
    """Draw the values and the policy after each iteration, on scales that all frames share.

    Each frame has its iteration, and a proven bound on the error of the values that it shows. The
    last frame is the solution. Of a long run, the first iterations are all shown, and then ever
    fewer. Under a horizon the frames are the steps of backward induction, from the end to time 0.

    Args:
        mdp: The model.
        path: A file to write. A name that ends in .png, .svg or .pdf gives a sheet of frames, and
            one that ends in .gif an animation.
        method: A method as for `solve`. By default, plain value iteration from values of 0.
        policy: A policy in any form that `evaluate` takes, to show its evaluation instead.
        frames: The most frames to draw. By default 12 on a sheet, and 30 in an animation.
        x: The variable across, as for `plot`.
        y: The variable up, as for `plot`.
        fix: Values at which to hold other variables, as for `plot`.
        choice: The choice to show, such as "units", if there are several. By default the first.

    Returns:
        The matplotlib figure with the sheet, or with the last frame of the animation. Pyplot does
        not know of it.

    Raises:
        ConvergenceError: If the model cannot be solved to the default tolerance.
        SpecError: If an argument does not fit the model, or matplotlib is missing. A model with
            constraints, or with a horizon in continuous time, has no such iterations.
    """
    _check_has_iterations(mdp)
    style.library()
    target = None if path is None else Path(path)
    if target is not None:
        style.check_can_save(target, FORMATS)
    is_animated = target is not None and target.suffix.lower() == ".gif"
    most = _checked_frames(frames, is_animated)
    if method is None:
        method = ValueIteration() if mdp.horizon is None else BackwardInduction()
    name, chosen = named_method(method, METHODS)
    check_solves(chosen, mdp.criterion)
    grid = slice_to_draw(mdp, x, y, fix)

    solution = solve(mdp) if policy is None else evaluate(mdp, policy)
    if mdp.horizon is not None:
        name, iterates = BackwardInduction.name, induction_iterates(solution, most)
    elif type(chosen) is ValueIteration and mdp.question.logit is None:
        iterates = value_iterates(solution, most)
    else:
        name, iterates = method_iterates(solution, chosen, most)

    title = _title(grid, name, solution)
    label = ("relative " if mdp.is_average else "") + value_name(mdp)
    drawing = Frames(title, label, grid, iterates, choice)
    if target is not None and is_animated:
        return drawing.animate(target)
    figure = drawing.sheet()
    if target is not None:
        style.save(figure.axes[0], target)
    return figure


def _title(grid: Slice, method: str, solution: Solution) -> str:
    """Return what is drawn, with a warning if the bounds are not for all states."""
    subject = method.replace("-", " ") + ("" if solution.is_optimal else " for the given policy")
    if n_infinite := int(np.isinf(solution.values).sum()):
        subject += f" (errors leave out {counted(n_infinite, 'infinite value')})"
    return ": ".join(filter(None, [title_of(grid), subject]))


def _check_has_iterations(mdp: MDP) -> None:
    """Refuse a model whose solve is not a sequence of values that tend to its own."""
    check_model(mdp, "plot_iterations")
    if isinstance(mdp.criterion, TimeHorizon):
        raise input_error(
            "a horizon in continuous time has no iterations to draw",
            remedy="Plot its values, or use a discount instead.",
        )
    if mdp.question.constraints:
        raise input_error(
            "a model with constraints has no iterations to draw: each is a solve of another model",
            remedy="Plot its solution, or leave the constraints out.",
        )


def _checked_frames(frames: int | None, is_animated: bool) -> int:
    if frames is None:
        return _FRAMES_IN_AN_ANIMATION if is_animated else _FRAMES_ON_A_SHEET
    if checked_integer(frames, "frames", _FEWEST_FRAMES) > _MOST_FRAMES:
        raise input_error(f"frames must be at most {_MOST_FRAMES}, not {frames}")
    return int(frames)
