"""`explain`: from a model to the shortest rule that is found within a loss."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any, cast, overload

import numpy as np

from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import counted, quote
from mdpkit.explanations.groups import grouping_rule
from mdpkit.explanations.names import Naming
from mdpkit.explanations.reasons import Reasons, reasons_in
from mdpkit.explanations.result import Explanation, Size
from mdpkit.explanations.rounds import Rounds
from mdpkit.explanations.trials import Trial, start_error, tried
from mdpkit.explanations.wording import lines_of
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.arguments import check_model, check_settings
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import evaluate, solve

DEFAULT_LOSS = 0.01
DEFAULT_MAX_CASES = 40
_MOST_SIZES = 6
_NO_STATE: Any = type("NoState", (), {"__repr__": lambda _: "<no state>"})()
"""None may itself be a state of `from_function`."""
_ONE_STATE = "To see the reasons for one state's action, give that state."


@overload
def explain(
    model: MDP | Solution,
    loss: float = ...,
    *,
    max_cases: int = ...,
    tolerance: float = ...,
    time_limit: float | None = ...,
    threads: int | None = ...,
) -> Explanation: ...
@overload
def explain(
    model: MDP | Solution,
    *,
    state: object,
    time: int | None = ...,
    tolerance: float = ...,
    time_limit: float | None = ...,
    threads: int | None = ...,
) -> Reasons: ...
def explain(
    model: MDP | Solution,
    loss: float = DEFAULT_LOSS,
    *,
    state: object = _NO_STATE,
    time: int | None = None,
    max_cases: int = DEFAULT_MAX_CASES,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float | None = None,
    threads: int | None = None,
) -> Explanation | Reasons:
    """Find a short rule that is nearly as good as the optimal policy, or say why in one state.

    The search is a heuristic, so a shorter rule may exist. The loss is exact.

    Args:
        model: A model, or its solution, which spares solving it again.
        loss: How much of the optimal value at the start the rule may give up, as a share.
        state: If this is given, the result is `Reasons`: each action's Q value in this state, and
            where it leads.
        time: With `state` and under a horizon, the number of decisions already made.
        max_cases: The most cases that a rule may have.
        tolerance: That of the solve, and of each evaluation.
        time_limit: The most seconds to take. The best rule by then is returned.
        threads: How many a large model uses, by default one for each core.

    Raises:
        ConvergenceError: If no rule was found within the loss. Its `result` is the best one.
        SpecError: If the model has no choices, or if its optimal policy randomises.
    """
    mdp = model.mdp if isinstance(model, Solution) else model
    check_model(mdp, "explain")
    check_settings(tolerance, None, time_limit, threads)
    monitor = Monitor(None, time_limit)
    if state is not _NO_STATE:
        index = mdp.states.index(state)
        if time is not None and mdp.horizon is None:
            raise input_error("a time needs a horizon, and this model has none")
        mdp.check_time(0 if time is None else time)
    elif time is not None:
        raise input_error("a time goes only with a state", remedy="A rule covers all times.")
    else:
        check_request(loss, max_cases)
        _check_has_rule(mdp)
    settings: dict[str, Any] = {"tolerance": tolerance, "threads": threads}
    if not isinstance(model, Solution):
        model = solve(mdp, time_limit=time_limit, **settings)
    if state is not _NO_STATE:
        return reasons_in(model, index, time)

    def evaluated(policy: Policy) -> Solution:
        left = None if time_limit is None else monitor.seconds_left
        return evaluate(mdp, policy, time_limit=left, **settings)

    return _shortest_rule(model, float(loss), max_cases, evaluated, monitor)


def check_request(loss: float, max_cases: int) -> None:
    """Refuse a loss or a number of cases that makes no sense."""
    if not (isinstance(loss, Real) and 0 <= loss < math.inf):
        remedy = "Give 0.01 for 1%."
        raise input_error(f"the loss must be a share from 0, not {quote(loss)}", remedy=remedy)
    if not (isinstance(max_cases, Integral) and max_cases >= 1):
        raise input_error(f"the most cases must be a whole number from 1, not {quote(max_cases)}")


def _check_has_rule(mdp: MDP) -> None:
    if np.diff(mdp.state_offsets).max(initial=0) < 2:
        message = "no state of this model has a choice of actions, so there is no rule to find"
        raise input_error(message, remedy=_ONE_STATE)
    for feature in ("constraints", "logit"):
        if getattr(mdp.question, feature):
            message = f"explain finds no rule under {feature}, where the best policy randomises"
            raise input_error(message, remedy=_ONE_STATE)


def _shortest_rule(
    optimum: Solution,
    loss: float,
    max_cases: int,
    evaluated: Callable[[Policy], Solution],
    monitor: Monitor,
) -> Explanation:
    mdp, naming = optimum.mdp, Naming(optimum.mdp)
    if not (optimum.is_optimal and optimum.converged):
        message = "a rule's loss is measured against the optimum, and this solution is not that"
        raise input_error(message, remedy="Give the model, or what solve returned.")
    if optimum.mean_over(mdp.start) is None:
        raise input_error("the start mixes inf and -inf, so a rule has no loss", remedy=_ONE_STATE)
    trials = Rounds(optimum, loss, max_cases, evaluated, monitor).run()
    if not mdp.states.variables and not any(trial.loss <= loss for trial in trials):
        groups = grouping_rule(optimum.policy, naming)
        if naming.has_time or not groups.uses_time:
            trials.append(tried(groups, groups, optimum, evaluated))

    evaluable = [trial for trial in trials if trial.solution is not None]
    good = sorted((trial for trial in evaluable if trial.loss <= loss), key=lambda each: each.rank)
    others = sorted((trial for trial in evaluable if trial.loss > loss), key=lambda each: each.loss)
    as_written = partial(_as_written, naming=naming)
    chosen = next(filter(as_written, good + others), None)
    is_at_limit = any(len(trial.rule.cases) >= max_cases for trial in trials)
    limit = f"the limit of {counted(max_cases, 'case')} was reached"
    why = monitor.out_of_time() or (limit if is_at_limit else "no test or case improves on it")
    if chosen is None:
        message = f"no rule was found whose actions are all available: {why}"
        raise ConvergenceError(message, optimum)
    explanation = _explanation(chosen, evaluable, optimum, loss)
    if not explanation.converged:
        message = f"no rule was found within the loss {loss:g}: {why}"
        best = f"the best loses {explanation.loss:.3g}"
        raise ConvergenceError(f"{message}; {best}", cast(Solution, explanation))
    return explanation


def _as_written(trial: Trial, naming: Naming) -> bool:
    """Whether the spec's own reader takes the rule's text for the policy that was evaluated."""
    if naming.vocabulary is None:
        return True
    with suppress(SpecError):
        read = naming.vocabulary.policy(trial.written.text, naming.mdp).ranks
        return bool(np.all(read == trial.policy.ranks))
    return False


def _explanation(chosen: Trial, trials: list[Trial], optimum: Solution, loss: float) -> Explanation:
    assert chosen.solution is not None
    mdp, own = optimum.mdp, _size(chosen)
    lines = lines_of(chosen.written, chosen.policy)
    return Explanation(
        **vars(own),
        cases=tuple(lines),
        optimal_value=cast(float, optimum.mean_over(mdp.start)),
        allowed_loss=loss,
        sizes=tuple(map(_size, _sizes(chosen, trials))),
        evaluation=chosen.solution,
        optimum=optimum,
        has_exceptions=chosen.has_exceptions and not lines[0][0].startswith("in "),
    )


def _size(trial: Trial) -> Size:
    rule, solution = trial.written, trial.solution
    assert solution is not None
    value = cast(float, solution.mean_over(solution.mdp.start))
    return Size(len(rule.cases), rule.n_tests, trial.loss, value, start_error(solution), rule.text)


def _sizes(chosen: Trial, trials: list[Trial]) -> list[Trial]:
    """The chosen rule, some shorter ones, and the two longest that lose less."""
    size = _size_of(chosen)
    shorter = _improving(
        each for each in trials if _size_of(each) < size and each.loss > chosen.loss
    )
    longer = _improving(
        each for each in trials if _size_of(each) > size and each.loss < chosen.loss
    )
    room = _MOST_SIZES - 1 - len(longer[-2:])
    if len(shorter) > room:
        shorter = [shorter[round(at)] for at in np.linspace(0, len(shorter) - 1, room)]
    return [*shorter, chosen, *longer[-2:]]


def _size_of(trial: Trial) -> tuple[int, int]:
    return len(trial.written.cases), trial.written.n_tests


def _improving(trials: Iterable[Trial]) -> list[Trial]:
    """In order of size, those that lose less than every smaller one."""
    front: list[Trial] = []
    for trial in sorted(trials, key=lambda each: (_size_of(each), each.loss, each.rank)):
        if not front or trial.loss < front[-1].loss:
            front.append(trial)
    return front
