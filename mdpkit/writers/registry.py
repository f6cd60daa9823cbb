"""The table from which `convert` chooses a file's writer, by the suffix of its name.

To add a format, write a module with this function, and name the module in `WRITERS`:

    def write(mdp: MDP, path: Path, notes: list[str]) -> None

The module is imported only when such a file is written. `mdpkit.writers.npz` is an example.
A format that holds observations also has `write_pomdp`, which takes a `POMDP` in the same way.
"""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from mdpkit.base.errors import input_error
from mdpkit.model.mdp import MDP

WRITERS = {
    ".toml": "mdpkit.writers.listed_spec",
    ".json": "mdpkit.writers.listed_spec",
    ".csv": "mdpkit.writers.csv_rows",
    ".tsv": "mdpkit.writers.csv_rows",
    ".npz": "mdpkit.writers.npz",
    ".pomdp": "mdpkit.writers.cassandra",
    ".prism": "mdpkit.writers.prism_file",
    ".pm": "mdpkit.writers.prism_file",
    ".nm": "mdpkit.writers.prism_file",
}
"""Suffixes are in lower case."""


class Writer(Protocol):
    """What a module that is named in `WRITERS` provides."""

    def write(self, mdp: MDP, path: Path, notes: list[str]) -> None:
        """Write the model, and add a sentence to `notes` for each thing that is changed or lost.

        The file is opened with `mdpkit.base.output.replacing`, so that a failure leaves no half of
        it. A format that holds the criterion first calls `mdp.check_criterion()`.
        """


def writer_for(path: Path) -> Writer:
    """Import the writer for a file's suffix, or raise `SpecError` if there is none."""
    module = WRITERS.get(path.suffix.lower())
    if module is None:
        raise input_error(
            f"the name {path} gives no format", remedy=f"End it in one of: {', '.join(WRITERS)}."
        )
    return cast(Writer, import_module(module))
