"""Writing a result with a policy to a file, in the format that the file's name gives."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, TextIO

from mdpkit.base.batches import Batch, write_batches
from mdpkit.base.errors import input_error
from mdpkit.base.output import replacing, write_data
from mdpkit.base.text import listing, quote
from mdpkit.learners.result import Learning
from mdpkit.model.policy import Policy
from mdpkit.report.files import state_rows, write_json
from mdpkit.report.learning import learning_data
from mdpkit.report.parquet import write_parquet
from mdpkit.report.records import Report
from mdpkit.saved.capturing import captured
from mdpkit.saved.compact import write_compact
from mdpkit.solvers.solution import Solution

_SUFFIXES = (".json", ".csv", ".tsv", ".parquet", ".npz")


def save_result(result: object, name: str | os.PathLike[str]) -> None:
    """Do what `save` promises, for a `Solution` or a `Learning`."""
    assert isinstance(result, Solution | Learning)
    if not isinstance(name, str | os.PathLike):
        raise input_error(f"save needs the path of a file, not {quote(name)}")
    path = Path(name)
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        remedy = f"End it in one of {listing(_SUFFIXES)}."
        raise input_error(f"the name {path} gives no format", remedy=remedy)
    if result.mdp is None:
        remedy = "Its `policy` is a plain dict from observation to action."
        raise input_error("what was learned in an environment cannot be saved", remedy=remedy)
    with replacing(path) as out:
        if suffix == ".npz":
            write_policy(result.policy, out.buffer)
        elif suffix == ".json":
            _write_json(result, out)
        elif suffix == ".parquet":
            write_parquet(_rows(result), out.buffer)
        else:
            write_batches(_rows(result), out, "\t" if suffix == ".tsv" else ",")


def write_policy(policy: Policy, out: BinaryIO) -> None:
    """Write the compact file of a policy."""
    write_compact(captured(policy), out)


def _write_json(result: Solution | Learning, out: TextIO) -> None:
    if isinstance(result, Learning):
        write_data(learning_data(result), out)
    else:
        write_json(Report(result), out)


def _rows(result: Solution | Learning) -> Iterable[Batch]:
    if isinstance(result, Learning):
        return result.state_table(True).flat_batches()
    return state_rows(Report(result))
