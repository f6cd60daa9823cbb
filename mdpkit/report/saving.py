"""Writing a result with a policy to a file, in the format that the file's name gives."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, TextIO

from mdpkit.base.batches import Batch, write_batches
from mdpkit.base.communicator import ALONE
from mdpkit.base.errors import input_error
from mdpkit.base.output import replacing, write_data
from mdpkit.base.text import listing, quote
from mdpkit.learners.result import Learning
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.policy import Policy
from mdpkit.report.files import state_rows, write_json
from mdpkit.report.hidden.controller import edge_rows
from mdpkit.report.hidden.solution import POMDPReport
from mdpkit.report.learning import learned_rows, learning_data
from mdpkit.report.parquet import write_parquet
from mdpkit.report.records import Report
from mdpkit.saved.capturing import captured
from mdpkit.saved.compact import write_compact, write_compact_controller
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.solution import Solution

_Result = Solution | Learning | POMDPSolution
_SUFFIXES = (".json", ".csv", ".tsv", ".parquet", ".npz")


def save_result(result: object, name: str | os.PathLike[str]) -> None:
    """Do what `save` promises, for any result that has a policy."""
    assert isinstance(result, _Result)
    if not isinstance(name, str | os.PathLike):
        raise input_error(f"save needs the path of a file, not {quote(name)}")
    path = Path(name)
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        remedy = f"End it in one of {listing(_SUFFIXES)}."
        raise input_error(f"the name {path} gives no format", remedy=remedy)
    if isinstance(result, Learning) and result.mdp is None:
        remedy = "Its `policy` is a plain dict, or a function that pickle can store."
        raise input_error("what was learned in an environment cannot be saved", remedy=remedy)
    comm = result.mdp.comm if isinstance(result, Solution) else ALONE
    with replacing(comm.target(path)) as out:
        if suffix == ".npz":
            write_policy(result.policy, out.buffer)
        elif suffix == ".json":
            _write_json(result, out)
        elif suffix == ".parquet":
            write_parquet(_rows(result), out.buffer)
        else:
            write_batches(_rows(result), out, "\t" if suffix == ".tsv" else ",")


def write_policy(policy: Policy | Controller, out: BinaryIO) -> None:
    """Write the compact file of a policy."""
    if isinstance(policy, Controller):
        write_compact_controller(policy, out)
    else:
        write_compact(captured(policy), out, policy.mdp.comm)


def _write_json(result: _Result, out: TextIO) -> None:
    if isinstance(result, Learning):
        write_data(learning_data(result), out)
    elif isinstance(result, POMDPSolution):
        POMDPReport.with_measures(result).write_json(out)
    else:
        write_json(Report(result), out)


def _rows(result: _Result) -> Iterable[Batch]:
    if isinstance(result, Learning):
        return learned_rows(result)
    if isinstance(result, POMDPSolution):
        return edge_rows(result.controller)
    return state_rows(Report(result))
