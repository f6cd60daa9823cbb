"""`evaluate` with several policies."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, cast

import typer

from mdpkit.base.text import quote
from mdpkit.cli.options import (
    ModelOptions,
    SolverOptions,
    option,
)
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity
from mdpkit.cli.solving import Conclusion, MeasureOptions, attempt, concluding
from mdpkit.model.mdp import MDP
from mdpkit.report.measures import measure_facts
from mdpkit.solvers import solve as library
from mdpkit.solvers.methods.registry import MethodName


@dataclass(frozen=True)
class ComparisonOptions:
    """The options that say which policies to evaluate, and how to rank several."""

    policies: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            help="optimal, uniform, one of the spec's policies, or a file from solve or learn. "
            "For a POMDP also qmdp or likeliest-state. Repeat it to compare several.",
            metavar="NAME",
        ),
    ] = None
    per: Annotated[
        str | None,
        option(
            "Comparison",
            "The extra cost for each extra unit of this, or with -MEASURE for each unit averted.",
            metavar="MEASURE",
        ),
    ] = None
    cost: Annotated[
        str | None,
        option("Comparison", "With --per: the cost, if not the objective.", metavar="MEASURE"),
    ] = None


@dataclass(frozen=True)
class EstimateOptions:
    """The options for a policy of a POMDP that can be evaluated only by simulation."""

    episodes: Annotated[
        int | None, option("Estimates", "For a POMDP's shortcuts: how many episodes.", metavar="N")
    ] = None
    max_steps: Annotated[
        int | None, option("Estimates", "Cut an episode after this many steps.", metavar="N")
    ] = None
    seed: Annotated[
        int | None, option("Estimates", "By default a fresh one, which is reported.", metavar="N")
    ] = None


def compare_policies(
    mdp: MDP,
    activity: Activity,
    model: ModelOptions,
    chosen: ComparisonOptions,
    method: str,
    solver: SolverOptions,
    extra: MeasureOptions,
    output: Output,
) -> Conclusion:
    """Evaluate each of the chosen policies, for one table of them."""
    from mdpkit.report import comparison_output as report
    from mdpkit.report.comparison import Comparison, check_terms, checked_names

    check_terms(mdp, chosen.per, chosen.cost)
    policies = {name: model.policy(mdp, name) for name in checked_names(chosen.policies or [])}
    solutions, failure, long_run = {}, None, extra.long_run
    for name, policy in policies.items():
        settings = activity.watch("evaluating") | solver.keywords()
        follow = partial(library.evaluate, mdp, policy, cast(MethodName, method), **settings)
        solutions[name], missed = attempt(follow)
        failure = failure or (missed and f"for {quote(name)}, {missed}")
        measure_facts(solutions[name], long_run=long_run)
    comparison = Comparison(solutions, chosen.per, chosen.cost)

    def conclude() -> None:
        with concluding(output, failure) as target:
            if output.has_rows:
                target.write_rows([report.comparison_rows(comparison, long_run=long_run)])
            elif output.format == Format.JSON:
                target.write(partial(report.write_comparison_json, comparison, long_run=long_run))
            else:
                target.write(partial(report.write_comparison_table, comparison, long_run=long_run))

    return conclude
