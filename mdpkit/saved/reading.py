"""Opening the file of a policy, whose content shows its format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mdpkit.base.archives import is_archive_of_arrays
from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.source import Source, locating
from mdpkit.base.text import quote
from mdpkit.model.hidden.controller import Controller
from mdpkit.readers.files import (
    WORKBOOK_SUFFIXES,
    parse,
    read_bytes,
    sheet_text,
    utf8_text,
    without_collection,
)
from mdpkit.readers.parquet import PARQUET_START
from mdpkit.saved.compact import read_compact
from mdpkit.saved.controllers import json_controller, needs_the_state
from mdpkit.saved.flat_rows import Expected, parquet_rows, sheet_rows
from mdpkit.saved.json_rows import json_rows
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.restoring import restored
from mdpkit.saved.rows import REMEDY, Rows

_SUFFIXES = (".json", ".csv", ".tsv", ".txt", ".parquet", ".npz", *WORKBOOK_SUFFIXES)


def load_policy(
    path: str | os.PathLike[str], *, encoding: str | None = None, limits: Limits = DEFAULT_LIMITS
) -> SavedPolicy | Controller:
    """Read a policy from a file, to look actions up in. It needs neither the model nor a solver.

    That of a partially observable model is a `Controller`.

    Args:
        path: A file from `Solution.save`, or the result of the command `solve`, `evaluate` or
            `learn`: JSON, CSV, TSV, Parquet or .npz. A workbook with such a table will do too.
        encoding: The encoding of a CSV or TSV file, if that is not UTF-8.
        limits: The sizes past which the file is refused. `max_file_size` also limits what an .npz
            file unpacks to.

    Raises:
        SpecError: If the file cannot be read, holds no policy, or is damaged or too large.
    """
    if not isinstance(path, str | os.PathLike):
        raise input_error(f"load_policy needs the path of a file, not {quote(path)}")
    with opened(Path(path), limits, encoding) as content:
        return restored(content) if isinstance(content, Rows) else content


def read_controller(path: Path, limits: Limits, encoding: str | None = None) -> Controller:
    """Read the policy for a partially observable model."""
    with opened(path, limits, encoding) as content:
        if not isinstance(content, Controller):
            raise needs_the_state(f"the policy in {path}")
        return content


def names_a_file(text: str) -> bool:
    """Whether the text, which is not the name of a model's policy, is meant as that of a file."""
    exists = os.path.exists(text)  # noqa: PTH110 (never raises, unlike pathlib)
    return exists or Path(text).suffix.lower() in _SUFFIXES


@contextmanager
def opened(
    path: Path, limits: Limits, encoding: str | None, expected: Expected | None = None
) -> Iterator[Rows | SavedPolicy | Controller]:
    """Yield what a file holds. A mistake that the block finds in that gets its place in the file.

    `encoding` applies unless the name ends in .json, since such a file is always UTF-8.
    """
    content, name, suffix = read_bytes(path, limits), str(path), path.suffix.lower()
    is_compact = suffix == ".npz" or is_archive_of_arrays(content)
    is_parquet = suffix == ".parquet" or content[:4] == content[-4:] == PARQUET_START
    if is_compact or is_parquet:
        text = ""
    elif suffix == ".json":
        text = utf8_text(path, content)
    else:
        text = sheet_text(path, content, limits, encoding)

    source = Source(name, text, "json")
    with locating(source), without_collection():
        if is_compact:
            yield read_compact(content, limits)
            return
        if is_parquet:
            rows = parquet_rows(name, content, limits, expected)
        elif text.lstrip().startswith(("{", "[")):
            data = parse(source, limits)
            rows = json_controller(data) if "controller" in data else json_rows(data)
        else:
            rows = sheet_rows(name, text, expected)
        if not len(rows):
            raise input_error("the file has no states", remedy=REMEDY)
        yield rows
