"""`evaluate` for a POMDP, with one policy or several."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any, cast

from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.cli.comparing import ComparisonOptions, EstimateOptions
from mdpkit.cli.hidden.solving import chosen_policy
from mdpkit.cli.options import ModelOptions, SolverOptions
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity
from mdpkit.cli.solving import Conclusion, MeasureOptions, concluding
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.report.comparison import check_terms, checked_names
from mdpkit.report.hidden import comparison as several
from mdpkit.report.hidden import evaluation as single
from mdpkit.simulation.episodes import seed_of
from mdpkit.simulation.hidden.evaluate import evaluate_pomdp
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.solvers.solution import ConvergenceError


def evaluate(
    pomdp: POMDP,
    activity: Activity,
    model: ModelOptions,
    chosen: ComparisonOptions,
    method: str,
    solver: SolverOptions,
    sampling: EstimateOptions,
    extra: MeasureOptions,
    output: Output,
) -> Conclusion:
    """Evaluate each of the chosen policies. Those that are estimated share one seed."""
    check_terms(pomdp.mdp, chosen.per, chosen.cost)
    sampling, long_run = replace(sampling, seed=seed_of(sampling.seed)), extra.long_run

    def evaluated(name: str | None) -> tuple[POMDPEvaluation, str | None]:
        policy, failure = chosen_policy(model, pomdp, name, activity, solver.tolerance)
        settings = activity.watch("evaluating") | solver.keywords() | asdict(sampling)
        if solver.time_limit is not None and not settings["time_limit"]:
            settings["time_limit"] = None  # A solve has used it up, and its result needs a value.
        progress = activity.share("evaluating")
        try:
            found = evaluate_pomdp(pomdp, policy, method=method, share_done=progress, **settings)
        except ConvergenceError as error:
            if not isinstance(cast(object, error.result), POMDPEvaluation):
                raise
            found, failure = cast(POMDPEvaluation, error.result), failure or str(error)
        if long_run and found.is_estimate:
            message = f"--long-run needs an exact evaluation, and {quote(name)} is only estimated"
            raise input_error(message, remedy="With --average, its mean per step is estimated.")
        single.evaluation_facts(found, long_run=long_run)  # This may refuse, or take long.
        return found, failure

    result: Any
    if len(chosen.policies or ()) > 1:
        attempts = {name: evaluated(name) for name in checked_names(chosen.policies or [])}
        evaluations = {name: found for name, (found, _) in attempts.items()}
        result = several.POMDPComparison(evaluations, chosen.per, chosen.cost)
        failures = (f"for {quote(name)}, {why}" for name, (_, why) in attempts.items() if why)
        failure = next(failures, None)
        writers: Any = (
            several.comparison_rows,
            several.write_comparison_json,
            several.write_comparison_table,
        )
    else:
        result, failure = evaluated(chosen.policies[0] if chosen.policies else None)
        writers = single.evaluation_rows, single.write_evaluation_json, single.write_evaluation

    def conclude() -> None:
        rows, write_json, write_table = writers
        with concluding(output, failure) as target:
            if output.has_rows:
                target.write_rows([rows(result, long_run=long_run)])
            else:
                write = write_json if output.format == Format.JSON else write_table
                target.write(partial(write, result, long_run=long_run))

    return conclude
