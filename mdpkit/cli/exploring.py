"""The command `explore`, which writes an interactive page."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from mdpkit.base.clock import seconds_left
from mdpkit.base.errors import input_error
from mdpkit.cli import BAD_INPUT, NOT_CONVERGED
from mdpkit.cli.options import (
    MaxIterations,
    ModelOptions,
    PolicyName,
    TimeLimit,
    Tolerance,
    option,
    with_groups,
)
from mdpkit.cli.output import Output, check_target
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.solving import attempt, concluding
from mdpkit.cli.states import named_state
from mdpkit.cli.streams import say
from mdpkit.learners.registry import LearnerName
from mdpkit.pages.document import check_libraries
from mdpkit.pages.explore import Page, checked_learner, page_of
from mdpkit.pages.learning import DEFAULT_EPISODES
from mdpkit.solvers.arguments import check_settings
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.properties.results import Answers
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import evaluate, solve


@with_groups
def explore(
    *,
    model: ModelOptions,
    path: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Ending in .html.")],
    policy: PolicyName = None,
    around: Annotated[
        str | None,
        typer.Option(
            help="Begin at this state, such as x=1,y=2, and slice there.", metavar="STATE"
        ),
    ] = None,
    learner: Annotated[
        str | None,
        option("Learner", "A method of learn. By default, one with traces.", metavar="NAME"),
    ] = None,
    episodes: Annotated[
        int, option("Learner", "How many episodes it runs.", metavar="N")
    ] = DEFAULT_EPISODES,
    seed: Annotated[int, option("Learner", "The seed of its run.", metavar="N")] = 0,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    max_iterations: MaxIterations = None,
    time_limit: TimeLimit = None,
) -> None:
    """Write one interactive page, which works offline: values, policy, iterations and play."""
    check_target(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise input_error(f"the name {path} is not that of a page", remedy="End it in .html.")
    check_libraries()
    check_settings(tolerance, max_iterations, time_limit, None)
    settings = checked_learner(cast(LearnerName | None, learner), episodes, seed)

    def work(activity: Activity) -> tuple[Page, Solution, str | None]:
        mdp = model.load()
        centre = None if around is None else mdp.states.index(named_state(mdp, around, "--around"))
        followed = model.policy(mdp, policy)
        keywords: dict[str, Any] = activity.watch("solving") | {
            "tolerance": tolerance,
            "max_iterations": max_iterations,
            "time_limit": seconds_left(),
        }
        if followed is None:
            solution, failure = attempt(lambda: solve(mdp, **keywords))
        else:
            solution, failure = attempt(lambda: evaluate(mdp, followed, **keywords))
        activity.text = "making the page"
        page = page_of(solution, centre, settings, failure, Path(model.spec).name)
        return page, solution, failure

    page, solution, failure = run_with_progress(work, time_limit)
    with concluding(Output(path=path), failure) as target:
        page.save(target.path or path)
        for note in page.notes:
            say(note)
    if isinstance(solution, Answers) and not solution.converged:
        say("Some properties have no answer. The page says why.")
        is_refused = any(answer.is_refused for answer in solution.answers.values())
        raise typer.Exit(BAD_INPUT if is_refused else NOT_CONVERGED)
