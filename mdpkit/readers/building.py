"""The files of a model once they have been read, and building the model from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from mdpkit.base.clock import loading
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.source import Source, locating
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.build import build
from mdpkit.model.distributed import ONLY_RULES, refuse_distributed
from mdpkit.model.hidden.pomdp import POMDP, without_observations
from mdpkit.model.mdp import MDP
from mdpkit.readers.overrides import Overrides
from mdpkit.readers.registry import HiddenDraft, import_reader
from mdpkit.readers.tables.sources import DataFiles

_KINDS = {
    "prism": "a PRISM model",
    "pomdp": "a POMDP",
    "gym": "a Gymnasium environment",
    "file": "a file of arrays",
}


@dataclass(frozen=True)
class ModelSource:
    """All that it takes to build a model, so that a process with none of its files can do so.

    It is pickled and sent to a sweep's workers. What the fields hold depends on `kind`:

    | kind  | content                 | source               | side_file                 |
    | ----- | ----------------------- | -------------------- | ------------------------- |
    | spec  | the spec's data         | its text, if any     | its CSV rows, if any      |
    | prism | the property, or None   | the model's text     | a properties file, if any |
    | pomdp |                         | the model's text     |                           |
    | gym   | the environment's id    |                      |                           |
    | file  | the bytes, for `reader` | only the file's name |                           |
    """

    kind: Literal["spec", "prism", "pomdp", "gym", "file"]
    content: Any
    source: Source | None = None
    side_file: Source | None = None
    limits: Limits = DEFAULT_LIMITS
    reader: str = ""
    """For the kind "file", the name of the module that reads it. See `registry.READERS`."""
    data_files: DataFiles = field(default_factory=DataFiles)
    """For a spec, the files under `[data]`."""
    comm: Communicator = ALONE
    """The ranks that build the model together. If it is distributed, each gets only its share."""

    @staticmethod
    def shared(
        read: Callable[[], ModelSource], overrides: Overrides, comm: Communicator
    ) -> ModelSource:
        """Have the first rank `read` all that the overridden model needs, and tell the others."""
        if not comm.is_distributed:
            return read()
        source = None
        with comm.together():
            if comm.is_first:
                source = read()
                if source.kind != "spec":
                    refuse_distributed(_KINDS[source.kind], remedy=ONLY_RULES)
                source = source.with_files_of([overrides.plain_parameters(source.limits)])
            source = comm.from_first(source)
        assert source is not None
        return replace(source, comm=comm)

    @property
    def has_sheet(self) -> bool:
        """Whether the model's transitions, or any of its data, come from a spreadsheet."""
        return self.kind == "spec" and (self.side_file is not None or bool(self.data_files.entries))

    def with_files_of(self, settings: Iterable[Mapping[str, Any]]) -> ModelSource:
        """Return a source that needs no file to be built with any of these parameters."""
        with locating(self.source):
            return replace(self, data_files=self.data_files.with_files_of(settings))

    def tables(self, overrides: Overrides) -> dict[str, dict[str, Any]]:
        """Return the columns of each table under a spec's `[data]`, with the overrides in them."""
        if not self.data_files.entries:
            return {}
        return self.data_files.tables(overrides.plain_parameters(self.limits), self.content)

    def build(
        self,
        overrides: Overrides,
        tuning: Tuning = DEFAULT_TUNING,
        *,
        command: str = "this",
    ) -> MDP:
        """Do as `build_any`, but refuse a POMDP on behalf of the `command`."""
        return without_observations(self.build_any(overrides, tuning), command)

    def build_any(self, overrides: Overrides, tuning: Tuning = DEFAULT_TUNING) -> MDP | POMDP:
        """Make the model, with these changes to its parameters and criterion."""
        with self.comm.together(), loading("compiling"):
            model = self._built(overrides, tuning)
        mdp = model.mdp if isinstance(model, POMDP) else model
        # The model is new, so nobody sees it change. One that depends on time has no `replace`.
        vars(mdp)["parameters"] = self.recorded(overrides)
        return model

    def recorded(self, overrides: Overrides) -> dict[str, Any]:
        """Return the overridden parameters as plain data, for a result to record."""
        return overrides.recorded(self.content if self.kind == "spec" else {}, self.limits)

    def _built(self, overrides: Overrides, tuning: Tuning) -> MDP | POMDP:
        if self.kind == "prism":
            from mdpkit.readers.prism.reader import read_prism

            assert self.source is not None
            return read_prism(
                self.source, self.content, self.side_file, overrides, self.limits, tuning
            )
        if self.kind == "gym":
            from mdpkit.readers.gymnasium.reader import from_registry

            return from_registry(self.content, overrides, self.limits)

        # A mistake in an overridden value must not be blamed on the line that it replaces.
        source = None if self.source is None else replace(self.source, overridden=overrides.paths)
        with locating(source):
            if self.kind == "pomdp":
                from mdpkit.readers.cassandra.reader import read_cassandra

                assert source is not None
                return read_cassandra(source, overrides, self.limits)
            if self.kind == "file":
                draft = import_reader(self.reader).read(self.content, overrides, self.limits)
                if not isinstance(draft, HiddenDraft):
                    return build(draft)
                mdp = build(draft.draft)
                return mdp if overrides.observed else draft.with_observations(mdp)
            from mdpkit.readers.spec.reader import compile_spec

            data = overrides.applied_to(self.content, self.limits)
            tables = partial(self.tables, overrides)
            return compile_spec(
                data,
                self.limits,
                source,
                self.side_file,
                tables,
                tuning,
                self.comm,
                observed=overrides.observed,
            )
