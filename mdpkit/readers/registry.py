"""The table from which `load` chooses a file's reader, by the suffix of its name.

To add a format, write a module with this function, and name the module in `READERS`:

    def read(content: bytes, overrides: Overrides, limits: Limits) -> Draft

The module is imported only when such a file is loaded. `mdpkit.readers.npz` is an example. `load`
reads the bytes, puts the file's name on any `SpecError`, and builds the model from the draft.
"""

from collections.abc import Callable
from enum import Enum, auto
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from mdpkit.base.limits import Limits
from mdpkit.model.build import Draft
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.readers.files import WORKBOOK_SUFFIXES
from mdpkit.readers.overrides import Overrides


class BuiltIn(Enum):
    """The formats that `load` opens itself, since they need more than the bytes of one file."""

    SPEC = auto()
    SHEET = auto()
    PRISM = auto()
    CASSANDRA = auto()


READERS: dict[str, BuiltIn | str] = {
    ".toml": BuiltIn.SPEC,
    ".json": BuiltIn.SPEC,
    ".csv": BuiltIn.SHEET,
    ".tsv": BuiltIn.SHEET,
    ".txt": BuiltIn.SHEET,
    **dict.fromkeys(WORKBOOK_SUFFIXES, BuiltIn.SHEET),
    ".prism": BuiltIn.PRISM,
    ".pm": BuiltIn.PRISM,
    ".nm": BuiltIn.PRISM,
    ".sm": BuiltIn.PRISM,
    ".pomdp": BuiltIn.CASSANDRA,
    ".npz": "mdpkit.readers.npz",
}
"""Suffixes are in lower case. A file with any other suffix, or with none, is read as a spec."""


class HiddenDraft(NamedTuple):
    """What a reader returns for a POMDP: the draft of its MDP, and what adds the observations."""

    draft: Draft
    with_observations: Callable[[MDP], MDP | POMDP]


class Reader(Protocol):
    """What a module that is named in `READERS` provides."""

    def read(self, content: bytes, overrides: Overrides, limits: Limits) -> Draft | HiddenDraft:
        """Return the model in a file's bytes, with the user's overrides applied or refused."""


def import_reader(module: str) -> Reader:
    """Import a module that is named in `READERS`."""
    return cast(Reader, import_module(module))


def suffixes_of(reader: BuiltIn) -> tuple[str, ...]:
    """Return the suffixes of the files that this reader takes."""
    return tuple(suffix for suffix, entry in READERS.items() if entry is reader)
