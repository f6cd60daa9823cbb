"""The command `estimate`, which counts observed transitions into a spec."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mdpkit.base.errors import input_error
from mdpkit.cli.options import Encoding, SheetName, option
from mdpkit.cli.output import Format, Output, check_target
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.streams import say
from mdpkit.readers.settings import CommandLineText, setting_for


def _column(text: str) -> Any:
    """Return the declaration of an option that names a column of the log."""
    return option("Columns", text, metavar="NAME")


def estimate(
    log: Annotated[
        str, typer.Argument(metavar="LOG.csv", help="A row for each observed transition.")
    ],
    path: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="SPEC", help="A .toml or .json file.")
    ] = None,
    discount: Annotated[str | None, option("Criterion", "The discount.", metavar="NUMBER")] = None,
    horizon: Annotated[
        int | None, option("Criterion", "The number of decisions.", metavar="N")
    ] = None,
    average: Annotated[
        bool, option("Criterion", "The long-run average per step.", "--average")
    ] = False,
    state: Annotated[str, _column("The state.")] = "state",
    action: Annotated[
        str | None, _column("The action; by default action, if there is one.")
    ] = None,
    reward: Annotated[str | None, _column("The reward; by default reward.")] = None,
    cost: Annotated[str | None, _column("The cost, in place of a reward.")] = None,
    next_state: Annotated[str, _column("The next state.")] = "next_state",
    ended: Annotated[
        str | None, _column("Whether the process stopped; by default ended, terminated or done.")
    ] = None,
    thin: Annotated[
        int, typer.Option(help="Report the pairs seen fewer times than this.", metavar="N")
    ] = 10,
    encoding: Encoding = None,
    sheet: SheetName = None,
) -> None:
    """Make a listed spec from observed transitions."""
    from mdpkit.readers import transition_logs
    from mdpkit.writers.spec import SPEC_SUFFIXES, as_toml, write_spec

    if path is not None:
        check_target(path)
        if path.suffix.lower() not in SPEC_SUFFIXES:
            raise input_error(
                f"the name {path} gives no format", remedy="End it in .toml or .json."
            )
    discount_value: Any = (
        setting_for("discount", CommandLineText(discount), 1.0) if discount else discount
    )

    def work(activity: Activity) -> transition_logs.Estimate:
        activity.text = "counting"
        return transition_logs.estimate(
            log,
            discount=discount_value,
            horizon=horizon,
            average=average,
            state=state,
            action=action,
            reward=reward,
            cost=cost,
            next_state=next_state,
            ended=ended,
            thin=thin,
            encoding=encoding,
            sheet=sheet,
        )

    estimated = run_with_progress(work)
    if path is None:
        with Output(Format.JSON).opened() as out:
            out.write(as_toml(estimated.spec, estimated.warnings))
    else:

        def write(activity: Activity) -> None:
            activity.text = "writing"
            write_spec(estimated.spec, path, estimated.warnings)

        run_with_progress(write)
    for warning in estimated.warnings:
        say(f"warning: {warning}")
