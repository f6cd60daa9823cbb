"""The command that gives the policy as a short rule."""

from functools import partial
from typing import Annotated, Any, cast

import typer

from mdpkit.base.clock import seconds_left
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.cli.options import ModelOptions, TimeLimit, Tolerance, option, with_groups
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.solving import concluding
from mdpkit.cli.states import named_state
from mdpkit.explanations import explain as library
from mdpkit.explanations import output as report
from mdpkit.explanations.reasons import Reasons
from mdpkit.explanations.result import Explanation
from mdpkit.solvers.arguments import check_settings
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.solution import ConvergenceError


@with_groups
def explain(
    *,
    model: ModelOptions,
    loss: Annotated[
        str | None,
        typer.Option(
            help="The share of the optimal value that the rule may lose: by default 0.01, or 1%.",
            metavar="SHARE",
        ),
    ] = None,
    max_cases: Annotated[
        int, typer.Option(help="The most cases that a rule may have.", metavar="N")
    ] = library.DEFAULT_MAX_CASES,
    state: Annotated[
        str | None,
        typer.Option(
            help="Say why in this state, such as x=1,y=2, and find no rule.", metavar="STATE"
        ),
    ] = None,
    time: Annotated[
        int | None, typer.Option(help="With --state, the decisions already made.", metavar="N")
    ] = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    time_limit: TimeLimit = None,
    threads: Annotated[
        int | None,
        option("Solver", "Threads for large models. By default, one a core.", metavar="N"),
    ] = None,
    rows: Annotated[
        int | None, option("Output", "How many actions --state shows.", min=0, metavar="N")
    ] = None,
    output: Output,
) -> None:
    """Give the policy as a short rule, with exactly what that loses. Or say why in one state."""
    if state is not None and loss is not None:
        raise input_error("--loss is for a rule, and --state finds none", remedy="Keep one.")
    share = library.DEFAULT_LOSS if loss is None else _share(loss)
    library.check_request(share, max_cases)
    check_settings(tolerance, None, time_limit, threads)
    output = output.checked()

    def work(activity: Activity) -> tuple[Explanation | Reasons, str | None]:
        mdp = model.load(threads=threads)
        activity.text = "explaining"
        asked: dict[str, Any] = {"loss": share, "max_cases": max_cases}
        if state is not None:
            asked = {"state": named_state(mdp, state, "--state")}
        settings: dict[str, Any] = {
            "tolerance": tolerance,
            "time_limit": seconds_left(),
            "threads": threads,
        }
        try:
            return library.explain(mdp, **asked, **settings, time=time), None
        except ConvergenceError as error:
            if not isinstance(cast(object, error.result), Explanation):
                raise  # The solve itself fell short, so there is nothing to explain.
            return cast(Explanation, error.result), str(error)

    found, failure = run_with_progress(work, time_limit)
    with concluding(output, failure) as output:
        is_json = output.format == Format.JSON
        if output.has_rows:
            output.write_rows([found.flat_table()])
        elif isinstance(found, Explanation):
            output.write(partial(report.write_rule_json if is_json else report.write_rule, found))
        elif is_json:
            output.write(partial(report.write_reasons_json, found))
        else:
            output.write(partial(report.write_reasons, found, most=rows))


def _share(text: str) -> float:
    """Read `0.01` or `1%`."""
    written = text.strip()
    try:
        share = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        raise input_error(f"--loss cannot be {quote(text)}", remedy="Write 0.01, or 1%.") from None
    return share
