"""`solve`, `evaluate` and `compare` as users call them, which choose the code for the model's kind.

They stand above `solvers`, since some policies of a POMDP can be evaluated only by simulation.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from mdpkit.base.errors import input_error
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.distributed import DistributedMDP
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.report.comparison import Comparison, check_terms, named_policies
from mdpkit.report.hidden.comparison import POMDPComparison
from mdpkit.simulation.episodes import seed_of
from mdpkit.simulation.hidden.evaluate import evaluate_pomdp
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.simulation.hidden.policies import POMDPPolicyLike
from mdpkit.solvers import solve as for_mdps
from mdpkit.solvers.arguments import check_settings, check_whole, refuse_for_pomdp
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.beliefs.solve import solve_pomdp
from mdpkit.solvers.distributed import DistributedSolution, own_part, solved_together
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.registry import EvaluationName, MethodName
from mdpkit.solvers.monitor import Progress
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.policy_forms import PolicyLike
from mdpkit.solvers.solution import Solution

_AnyEvaluation = EvaluationName | MethodName | Method
_File = str | os.PathLike[str]
_Names = Sequence[_File]


class _Settings(TypedDict, total=False):
    """The keywords that apply to both kinds of model."""

    tolerance: float | None
    max_iterations: int | None
    time_limit: float | None
    progress: Callable[[Progress], object] | None
    progress_interval: float
    threads: int | None
    tuning: Tuning


@overload
def solve(
    mdp: MDP,
    method: MethodName | Method = "auto",
    *,
    start: Solution | ArrayLike | None = None,
    history: bool = False,
    checkpoint: _File | None = None,
    **settings: Unpack[_Settings],
) -> Solution: ...
@overload
def solve(
    mdp: DistributedMDP,
    method: MethodName | Method = "auto",
    *,
    start: DistributedSolution | ArrayLike | None = None,
    checkpoint: _File | None = None,
    **settings: Unpack[_Settings],
) -> DistributedSolution: ...
@overload
def solve(mdp: POMDP, **settings: Unpack[_Settings]) -> POMDPSolution: ...
def solve(
    mdp: MDP | POMDP | DistributedMDP,
    method: MethodName | Method = "auto",
    *,
    tolerance: float | None = None,
    start: Solution | DistributedSolution | ArrayLike | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    progress_interval: float = 0.0,
    history: bool = False,
    threads: int | None = None,
    tuning: Tuning = DEFAULT_TUNING,
    checkpoint: _File | None = None,
) -> Solution | POMDPSolution | DistributedSolution:
    """Find the optimal values, with a proven bound on their error, and a policy that earns them.

    For a compound PRISM property, or for a file of several, the result is an `Answers`.

    For a POMDP it is a `POMDPSolution`, with bounds on the value at the start and a controller.
    Its search takes no `method`, `start` or `history`, and runs on one thread.

    For a `DistributedMDP`, every rank must make this call, and gets a `DistributedSolution`.

    Args:
        mdp: The model.
        method: A method's name, or a method with its settings, such as `GaussSeidel(0.2)`.
        tolerance: Each value is proved to within `tolerance * max(1, |value|)`. By default it is
            1e-8, or for a POMDP 1e-3.
        start: A guess of the values, in the order of `mdp.states`, or under `average` of the bias.
            It may also be a `Solution`, of this model or of one with other parameters.
        max_iterations: The most iterations to make.
        time_limit: The most seconds to take.
        progress: A function to call with a `Progress` after each iteration. The bound in that
            costs one more backup.
        progress_interval: The least seconds between two such calls.
        history: Whether to keep each iteration's values and policy.
        threads: How many a large model uses, by default one for each core. The result is the same.
        tuning: The thresholds by which `auto` and the linear solvers choose.
        checkpoint: A file to which the values are saved now and then. If it exists, the solve
            resumes from it. One that belongs to another model is refused, and left as it is.

    Raises:
        ConvergenceError: If the tolerance is not reached. It has the best result so far.
        SpecError: If an argument is not valid, or if a total has no limit.
    """
    settings: dict[str, Any] = {
        "max_iterations": max_iterations,
        "time_limit": time_limit,
        "progress": progress,
        "progress_interval": progress_interval,
    }
    if isinstance(mdp, POMDP):
        given = {"method": method != "auto", "start": start is not None, "history": history}
        refuse_for_pomdp(given | {"checkpoint": checkpoint is not None})
        check_settings(tolerance, max_iterations, time_limit, threads, progress_interval)
        return solve_pomdp(mdp, tolerance=tolerance, **settings)
    settings["tolerance"] = DEFAULT_TOLERANCE if tolerance is None else tolerance
    settings |= {"history": history, "threads": threads, "tuning": tuning, "checkpoint": checkpoint}
    own = mdp.local if isinstance(mdp, DistributedMDP) else mdp

    def work() -> Solution:
        guess = own_part(start, own) if isinstance(start, DistributedSolution) else start
        return for_mdps.solve(own, method, start=guess, **settings)

    return solved_together(work, own) if isinstance(mdp, DistributedMDP) else work()


@overload
def evaluate(
    mdp: MDP,
    policy: PolicyLike = None,
    method: _AnyEvaluation = "auto",
    *,
    history: bool = False,
    checkpoint: _File | None = None,
    **settings: Unpack[_Settings],
) -> Solution: ...
@overload
def evaluate(
    mdp: DistributedMDP,
    policy: PolicyLike = None,
    method: _AnyEvaluation = "auto",
    *,
    checkpoint: _File | None = None,
    **settings: Unpack[_Settings],
) -> DistributedSolution: ...
@overload
def evaluate(
    mdp: POMDP,
    policy: POMDPPolicyLike = None,
    method: _AnyEvaluation = "auto",
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    **settings: Unpack[_Settings],
) -> POMDPEvaluation: ...
def evaluate(
    mdp: MDP | POMDP | DistributedMDP,
    policy: Any = None,
    method: _AnyEvaluation = "auto",
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    progress_interval: float = 0.0,
    history: bool = False,
    threads: int | None = None,
    tuning: Tuning = DEFAULT_TUNING,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    checkpoint: _File | None = None,
) -> Solution | POMDPEvaluation | DistributedSolution:
    """Find a policy's own values and Q values, with a proven bound on their error.

    For a POMDP, the result is a `POMDPEvaluation` of the start. It is proved for a `Controller`, a
    `POMDPSolution`, the file of one, `"optimal"`, `"uniform"`, and a name under `[policies]` that
    does not depend on the hidden state. It is estimated by simulation for `"qmdp"`,
    `"likeliest-state"`, and a function from a belief to an action.

    For a `DistributedMDP`, every rank must make this call, and gets a `DistributedSolution`. An
    array is then for the rank's own states.

    Args:
        mdp: The model.
        policy: A `Policy`, a `Solution` or a policy from `load_policy`; `"optimal"`, `"uniform"` or
            a name under `[policies]`; the path of a saved result; a dict or a function from state
            to action, or to a dict of probabilities; an array with an action for each state; or an
            array of probabilities by state and action. A model without choices needs none.
        method: `"direct"` solves the linear system, and `"iterative"` sweeps. Any method of `solve`
            will do too. Under a horizon it is always backward induction.
        tolerance: Each value is proved to within `tolerance * max(1, |value|)`, by default 1e-8.
        max_iterations: The most iterations to make.
        time_limit: The most seconds to take. It does not cover a simulation.
        progress: A function to call with a `Progress` after each iteration.
        progress_interval: The least seconds between two such calls.
        history: Whether to keep each iteration's values.
        threads: How many a large model uses, by default one for each core.
        tuning: The thresholds by which `auto` and the linear solvers choose.
        episodes: For an estimate in a POMDP, as for `simulate`.
        max_steps: Likewise.
        seed: Likewise.
        checkpoint: As for `solve`. The file belongs to this model and this policy.

    Raises:
        ConvergenceError: If the tolerance is not reached. It has the best result so far.
        SpecError: If an argument is not valid, or if a total has no limit.
    """
    settings: dict[str, Any] = {
        "method": method,
        "max_iterations": max_iterations,
        "time_limit": time_limit,
        "progress": progress,
        "progress_interval": progress_interval,
        "history": history,
        "threads": threads,
        "tuning": tuning,
    }
    if isinstance(mdp, POMDP):
        refuse_for_pomdp({"checkpoint": checkpoint is not None})
        settings |= {"episodes": episodes, "max_steps": max_steps, "seed": seed}
        return evaluate_pomdp(mdp, policy, tolerance=tolerance, **settings)
    if (episodes, max_steps, seed) != (None, None, None):
        message = "an MDP is evaluated exactly, with no episodes, max_steps or seed"
        raise input_error(message, remedy="`simulate` takes those.")
    settings["tolerance"] = DEFAULT_TOLERANCE if tolerance is None else tolerance
    settings["checkpoint"] = checkpoint
    if isinstance(mdp, DistributedMDP):
        return solved_together(partial(for_mdps.evaluate, mdp.local, policy, **settings), mdp.local)
    return for_mdps.evaluate(mdp, policy, **settings)


@overload
def compare(
    mdp: MDP,
    policies: Mapping[str, PolicyLike] | _Names,
    per: str | None = None,
    *,
    cost: str | None = None,
    **settings: Any,
) -> Comparison: ...
@overload
def compare(
    mdp: POMDP,
    policies: Mapping[str, POMDPPolicyLike] | _Names,
    per: str | None = None,
    *,
    cost: str | None = None,
    **settings: Any,
) -> POMDPComparison: ...
def compare(
    mdp: MDP | POMDP,
    policies: Mapping[str, Any] | _Names,
    per: str | None = None,
    *,
    cost: str | None = None,
    **settings: Any,
) -> Comparison | POMDPComparison:
    """Evaluate several policies from the start, and with `per`, rank them by cost-effectiveness.

    Args:
        mdp: The model. In a POMDP, the policies that are estimated share one seed.
        policies: Their names or files, or a dict from labels to anything that `evaluate` takes.
        per: The measure that is the effect. Write "-deaths" if less of it is better. "value" is
            the objective.
        cost: The measure that is the cost. By default it is the objective: the model's cost, or
            the reward that is given up.
        settings: Keywords of `evaluate`, such as `tolerance`.

    Raises:
        ConvergenceError: If an evaluation does not reach the tolerance.
        SpecError: If a policy or a measure is not known.
    """
    check_whole(mdp, "compare")
    check_terms(mdp.mdp if isinstance(mdp, POMDP) else mdp, per, cost)
    named = named_policies(policies).items()
    if isinstance(mdp, POMDP):
        settings["seed"] = seed_of(settings.get("seed"))
        evaluations = {name: evaluate(mdp, each, **settings) for name, each in named}
        return POMDPComparison(evaluations, per, cost)
    return Comparison({name: evaluate(mdp, each, **settings) for name, each in named}, per, cost)
