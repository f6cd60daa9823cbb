"""Where a command's result goes, and in which format."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Self, TextIO

from mdpkit.base.batches import Batch, csv_lines, write_batches
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.errors import input_error
from mdpkit.base.guard import note_output
from mdpkit.base.output import replacing
from mdpkit.base.text import printable
from mdpkit.cli.options import option
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.streams import say
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.policy import Policy


class Format(StrEnum):
    """The choices of `--format`."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    TSV = "tsv"
    PARQUET = "parquet"
    NPZ = "npz"


_BY_SUFFIX = {
    ".json": Format.JSON,
    ".csv": Format.CSV,
    ".tsv": Format.TSV,
    ".parquet": Format.PARQUET,
    ".npz": Format.NPZ,
    ".txt": Format.TABLE,
}
_SUFFIXES = ".json, .csv, .tsv, .parquet or .txt"
_DELIMITERS = {Format.CSV: ",", Format.TSV: "\t"}


def check_target(path: Path) -> None:
    """Refuse, before any work is done, a name that cannot be written.

    The name is also noted as an output, so that it cannot be one of the command's inputs.
    """
    # Unlike pathlib, os.path never raises, not even for a name that is too long.
    if os.path.isdir(path) or not os.path.isdir(path.parent):  # noqa: PTH112
        reason = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise input_error(f"cannot write {path}: {reason}")
    note_output(path)


@dataclass(frozen=True)
class Output:
    """The options `--format` and `-o`. A command calls `checked` before its work."""

    format: Annotated[
        Format | None, option("Output", "By default a table, or what -o's extension says.")
    ] = None
    path: Annotated[
        Path | None,
        option(
            "Output",
            f"Write the whole result to a {_SUFFIXES} file, or only its policy to .npz.",
            "--output",
            "-o",
            metavar="FILE",
        ),
    ] = None
    comm: Communicator = ALONE
    """The ranks that all make the result. What any but the first writes goes nowhere."""

    def checked(self, picture: Path | None = None, *, has_policy: bool = False) -> Self:
        """Return these options with the format settled, and refuse now what would fail later.

        `picture` is the file that `--plot` names, if the command has that option. `has_policy` says
        whether the result is a single policy, which is all that an .npz file can hold.
        """
        if picture is not None:
            from mdpkit.plots.style import check_can_save

            check_target(picture)
            check_can_save(picture)
        path = self.path
        named = self.format or (path and _BY_SUFFIX.get(path.suffix.lower()))
        if named == Format.NPZ and not has_policy:
            raise input_error(
                "an .npz file holds a single policy, and this result is not one",
                remedy=f"Write it to a {_SUFFIXES} file.",
            )
        if path is None or str(path) == "-":
            if self.format == Format.NPZ:
                raise input_error("an .npz file is not text", remedy="Give -o FILE.npz.")
            if self.format == Format.PARQUET:
                raise input_error("Parquet is not text", remedy="Give -o FILE.parquet.")
            return replace(self, format=self.format or Format.TABLE, path=None)
        if self.comm.is_first:
            check_target(path)
        if picture is not None and os.path.realpath(picture) == os.path.realpath(path):
            raise input_error(f"-o and --plot both name {path}", remedy="Give each its own file.")
        implied = _BY_SUFFIX.get(path.suffix.lower())
        if self.format is None and implied is None:
            raise input_error(
                f"the name {path} gives no format",
                remedy=f"End it in {'.npz, ' if has_policy else ''}{_SUFFIXES}, or give --format.",
            )
        # A .txt file may hold any format.
        if self.format is not None and implied not in (None, Format.TABLE, self.format):
            raise input_error(f"--format {self.format} contradicts the name {path}")
        if (self.format or implied) == Format.PARQUET:
            from mdpkit.readers.parquet import load_pyarrow

            load_pyarrow()
        return replace(self, format=self.format or implied, path=self.comm.target(path))

    @property
    def has_rows(self) -> bool:
        """Whether the format holds one flat table and nothing else, which `write_rows` writes."""
        return self.format in (Format.CSV, Format.TSV, Format.PARQUET)

    def sparing_old_result(self) -> Self:
        """Return where to write a result that missed its tolerance, which must not replace a file.

        If the file exists, the result goes beside it, and the user is told so.
        """
        if self.path is None or not self.path.is_file():
            return self
        beside = self.path.with_suffix(f".unconverged{self.path.suffix}")
        note_output(beside)
        say(f"{self.path} is left as it was. The best result so far is in {beside}.")
        return replace(self, path=beside)

    @contextmanager
    def opened(self) -> Iterator[TextIO]:
        """Yield the stream to write to. A file appears only once it is complete."""
        if self.path is not None:
            with replacing(self.path) as file:
                yield file
            return
        if isinstance(sys.stdout, io.TextIOWrapper) and self.format != Format.TABLE:
            sys.stdout.reconfigure(newline="")  # The same line ends as in a file.
        yield sys.stdout
        sys.stdout.flush()

    def write(self, writer: Callable[[TextIO], object]) -> None:
        """Let `writer` write the result, and show progress unless that could get in its way."""

        def work(activity: Activity) -> None:
            activity.text = "writing"
            with self.opened() as out:
                writer(out)

        may_reach_screen = self.path is None or (self.path.exists() and not self.path.is_file())
        if may_reach_screen:
            work(Activity())
        else:
            run_with_progress(work)

    def write_rows(self, batches: Iterable[Batch]) -> None:
        """Write a flat table, in a format that `has_rows`."""
        if self.format == Format.PARQUET:
            from mdpkit.report.parquet import write_parquet

            self.write(lambda out: write_parquet(batches, out.buffer))
            return
        delimiter = _DELIMITERS[self.format or Format.CSV]
        is_on_terminal = self.path is None and sys.stdout.isatty()
        writer = _write_escaped if is_on_terminal else write_batches
        self.write(lambda out: writer(batches, out, delimiter))

    def write_policy(self, policy: Policy | Controller) -> None:
        """Write the compact file of a policy, for the format `NPZ`."""
        from mdpkit.report.saving import write_policy

        self.write(lambda out: write_policy(policy, out.buffer))


def _write_escaped(batches: Iterable[Batch], out: TextIO, delimiter: str) -> None:
    """Write CSV with its control characters escaped, since a terminal would obey them."""
    for line in chain.from_iterable(csv_lines(batches, delimiter)):
        out.write(delimiter.join(map(printable, line.split(delimiter))) + "\n")
