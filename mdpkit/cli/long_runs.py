"""The options of `solve` and `evaluate` for a model that takes many machines, or a long time."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import input_error
from mdpkit.cli.options import ResultOptions, SolverOptions, option
from mdpkit.cli.output import Format, Output, check_target
from mdpkit.cli.solving import MeasureOptions
from mdpkit.cli.streams import say
from mdpkit.model.distributed import refuse_distributed
from mdpkit.solvers.arguments import check_can_distribute
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.registry import named_method
from mdpkit.solvers.solution import Solution


@dataclass(frozen=True)
class LongRunOptions:
    """The options `--distributed` and `--checkpoint`."""

    distributed: Annotated[
        bool,
        option("Solver", "Share the model among the ranks that mpiexec starts.", "--distributed"),
    ] = False
    checkpoint: Annotated[
        Path | None,
        option("Solver", "Save the values now and then, and resume from them.", metavar="FILE"),
    ] = None

    @property
    def checkpoint_of_optimum(self) -> Path | None:
        """The file for the solve with which `evaluate` compares its policy."""
        path = self.checkpoint
        return path and path.with_name(f"{path.stem}.optimum{path.suffix}")

    def check_files(self, outputs: list[Path | None], comm: Communicator) -> None:
        """Refuse, before any work is done, a checkpoint that cannot be written or would be lost."""
        if self.checkpoint is None or not comm.is_first:
            return
        check_target(self.checkpoint)
        own = map(os.path.realpath, filter(None, [self.checkpoint, self.checkpoint_of_optimum]))
        if set(own) & set(map(os.path.realpath, filter(None, outputs))):
            message = f"the checkpoint {self.checkpoint} is also an output"
            raise input_error(message, remedy="Give each its own file.")


def check_distributed(
    method: str,
    known: dict[str, Method],
    solver: SolverOptions,
    result: ResultOptions,
    extra: MeasureOptions,
    output: Output,
) -> None:
    """Refuse by name, before the model is compiled, the options that need all of it at once."""
    check_can_distribute(*named_method(method, known), history=solver.history)
    if extra.long_run:
        refuse_distributed("--long-run")
    if output.format == Format.TABLE and output.path is not None and result.rows is None:
        remedy = "Give --rows N, or write .csv, .json or .parquet."
        refuse_distributed("aligning a table of all the states", remedy=remedy)


def say_if_resumed(solution: Solution, result: ResultOptions) -> None:
    """Tell the user that a solve did not start afresh, unless `--verbose` has done so."""
    for decision in () if result.verbose else solution.decisions:
        if decision.choice == "checkpoint":
            say(decision.explanation[0].upper() + decision.explanation[1:] + ".")
