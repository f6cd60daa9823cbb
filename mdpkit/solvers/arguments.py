"""Checks of the arguments of `solve` and `evaluate`."""

import math
from collections.abc import Mapping
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.base.arrays import Array
from mdpkit.base.errors import Problems, input_error
from mdpkit.base.text import listing, quote
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.distributed import DistributedMDP, refuse_distributed
from mdpkit.model.hidden.controller import TO_SEE_THE_STATE
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.labels import in_order
from mdpkit.model.mdp import MDP
from mdpkit.model.properties import Properties
from mdpkit.solvers.distributed import DistributedSolution
from mdpkit.solvers.methods.base import Method


def check_whole(given: object, job: str) -> None:
    """Refuse a distributed model or its solution, since the function called `job` needs all."""
    if isinstance(given, DistributedMDP | DistributedSolution):
        refuse_distributed(job)


def check_applies(given: object, job: str) -> None:
    """Refuse a POMDP, a distributed model or a result for either, for the function called `job`."""
    check_whole(given, job)
    if isinstance(getattr(given, "pomdp", given), POMDP):
        message = f"{job} does not apply to a model with observations"
        raise input_error(message, remedy=TO_SEE_THE_STATE)


def refuse_for_pomdp(given: Mapping[str, object]) -> None:
    """Refuse each of these options, by its name, that was given for a POMDP."""
    if names := [name for name, value in given.items() if value]:
        verb = "does" if len(names) == 1 else "do"
        raise input_error(
            f"{listing(names)} {verb} not apply to a model with observations",
            remedy=TO_SEE_THE_STATE,
        )


def check_model(mdp: object, job: str | None = None) -> None:
    """Refuse anything but an MDP with a criterion. `job` names a function that takes no POMDP."""
    if job is not None:
        check_applies(mdp, job)
    if not isinstance(mdp, MDP):
        message = f"an MDP is needed, not {type(mdp).__name__}"
        raise input_error(message, remedy="Make one with load or from_spec.")
    mdp.check_criterion()


def check_can_distribute(name: str, method: Method, *, history: bool) -> None:
    """Refuse the settings that need a whole model or whole vectors. `name` is the method's."""
    if method.needs_whole_model:
        refuse_distributed(f"the method {name}", remedy="Use auto.")
    if history:
        refuse_distributed("a history")


def check_can_checkpoint(mdp: MDP) -> None:
    """Refuse a model whose solve is not one run of values that could be resumed."""
    refused = {
        "a compound property": isinstance(mdp.criterion, Properties),
        "a property with a bound on its steps": mdp.has_relative_tolerance and mdp.horizon,
        "a horizon in continuous time": isinstance(mdp.criterion, TimeHorizon),
        "constraints": mdp.question.constraints,
        "logit choice": mdp.question.logit is not None,
    }
    for what, is_given in refused.items():
        if is_given:
            raise input_error(f"there are no checkpoints for {what}", remedy="Leave it out.")


def check_settings(
    tolerance: float | None,
    max_iterations: int | None,
    time_limit: float | None,
    threads: int | None,
    progress_interval: float = 0.0,
) -> None:
    """Refuse all the numbers that are out of range, in one error."""
    problems = Problems()
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        problems.add(f"the tolerance must be a positive number, not {quote(tolerance)}")
    durations = {"the progress interval": progress_interval}
    if time_limit is not None:
        durations["the time limit"] = time_limit
    for what, seconds in durations.items():
        if not (isinstance(seconds, Real) and seconds >= 0):
            problems.add(f"{what} must be a number of seconds from 0, not {quote(seconds)}")
    counts = {"the limit on iterations": max_iterations, "the number of threads": threads}
    for what, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            problems.add(f"{what} must be a whole number from 1, not {quote(count)}")
    problems.raise_if_any()


def checked_guess(mdp: MDP, start: ArrayLike) -> Array:
    """A user's guess of the values, in rewards. An infinite one says nothing, and becomes 0."""
    values = np.asarray(in_order(start, "start", mdp.states))
    if values.shape != (mdp.n_states,) or values.dtype.kind not in "biuf" or np.isnan(values).any():
        raise input_error(f"start must be {mdp.n_states:,} numbers, one for each state")
    return np.where(np.isfinite(values), mdp.sign * values.astype(float), 0.0)
