"""What `solve` and `evaluate` share, with one policy or several."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

import typer

from mdpkit.base.log import log
from mdpkit.cli import NOT_CONVERGED
from mdpkit.cli.options import (
    ModelOptions,
    ResultOptions,
    option,
)
from mdpkit.cli.output import Output
from mdpkit.cli.streams import say
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.solvers.solution import ConvergenceError, Solution

Attempt = tuple[Solution, str | None]
"""The best solution that was found, and why it missed the tolerance if it did."""
Conclusion = Callable[[], None]
"""What is left for the main thread once the work is done: to write the result, and to exit."""


@dataclass(frozen=True)
class MeasureOptions:
    """The options that ask for more of what the policy does from the start."""

    long_run: Annotated[
        bool,
        option("Output", "Add each measure's mean per step, and the objective's.", "--long-run"),
    ] = False
    distributions: Annotated[
        bool,
        option(
            "Output",
            "Show each variable's distribution, by time under a horizon.",
            "--distributions",
        ),
    ] = False


def load_for(model: ModelOptions, extra: MeasureOptions, threads: int | None) -> MDP | POMDP:
    """Compile the model, and refuse before any solve what the options cannot give for it."""
    loaded = model.load_any(threads=threads)
    if extra.long_run:
        from mdpkit.solvers.criteria.measures.expectations import check_has_long_run

        mdp = loaded.mdp if isinstance(loaded, POMDP) else loaded
        mdp.check_criterion()
        check_has_long_run(mdp)
    return loaded


def attempt(work: Callable[[], Solution]) -> Attempt:
    """Return the solution, or the best that there is with the reason why it falls short."""
    try:
        return work(), None
    except ConvergenceError as error:
        return error.result, str(error)


def log_choices(result: ResultOptions) -> None:
    """With `--verbose`, let the solver say what it chooses."""
    if result.verbose:
        logging.basicConfig(format="%(message)s")
        log.setLevel(logging.INFO)


@contextmanager
def concluding(output: Output, failure: str | None) -> Iterator[Output]:
    """Yield where to write a result. If it has a failure, say so after that, and exit."""
    with output.comm.together():
        yield output.sparing_old_result() if failure else output
    exit_if_missed(failure)


def exit_if_missed(failure: str | None) -> None:
    """If a result missed its tolerance, say why, and exit."""
    if failure:
        say(failure[0].upper() + failure[1:] + ".")
        raise typer.Exit(NOT_CONVERGED)
