"""`load` and `from_spec`, which turn a file, a name or a dict into a model.

Loading has two steps. `model_source` reads every file that is needed into a `ModelSource`, and its
`build` makes the model. A sweep takes the first step once, and the second for each of its points.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpkit.base.clock import loading
from mdpkit.base.errors import ROOT, input_error
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.source import Source, locating
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.distributed import DistributedMDP
from mdpkit.model.hidden.pomdp import Model
from mdpkit.readers.building import ModelSource as ModelSource
from mdpkit.readers.data import as_plain_data
from mdpkit.readers.files import (
    find_file,
    language_of,
    parse,
    path_beside_spec,
    read_bytes,
    read_sheet_text,
    read_source,
    read_text,
)
from mdpkit.readers.overrides import Overrides
from mdpkit.readers.registry import READERS, BuiltIn, suffixes_of
from mdpkit.readers.tables.sources import DataFiles, file_entry

if TYPE_CHECKING:
    from mdpkit.readers.spec.schema import Spec

SHEET_SUFFIXES = suffixes_of(BuiltIn.SHEET)
_GYM_PREFIX = "gym:"
_SIGN_OF_A_SPEC = re.compile(
    r"\A\s*\{|^[ \t]*(\[+[ \t]*(transitions|variables)\b|(transitions|variables)[ \t]*[=.])",
    re.MULTILINE,
)
"""JSON's opening brace, or a TOML key `transitions` or `variables`. No sheet has either."""
_SIGN_OF_CASSANDRA = re.compile(r"^[ \t]*T[ \t]*:", re.MULTILINE)
"""A transition in Cassandra's format, by which that is known where there is no suffix."""


def load(
    spec: str | os.PathLike[str],
    *,
    parameters: Mapping[str, Any] | None = None,
    discount: float | str | None = None,
    horizon: float | str | None = None,
    average: bool | None = None,
    observed: bool = False,
    property: str | None = None,
    properties: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    tuning: Tuning = DEFAULT_TUNING,
    comm: Any = None,
) -> Model:
    """Read a model from a file, a bundled spec or a Gymnasium environment.

    Args:
        spec: The path of a TOML, JSON, CSV, .xlsx, .npz, .pomdp or PRISM file; "-" for standard
            input; the name of a bundled spec, such as "forest"; or "gym:ID" for a registered
            environment.
        parameters: New values for some of a spec's `[parameters]`, a PRISM model's constants, or
            an environment's options. A name such as "hr.S1" sets one entry of a table. A table
            under `[data]` takes a path, a data frame or a dict of columns.
        discount: Replaces the model's discount, and drops its `average`. Text is an expression.
        horizon: Replaces the model's horizon, and drops its `average`. "none" removes the horizon.
        average: If true, the long-run average replaces the discount and the horizon.
        observed: If true, any observations are dropped, which leaves the MDP.
        property: For a PRISM model, the property to compute, or its name in `properties`.
        properties: For a PRISM model, the path of a file of properties. Without `property`, the
            model is for all of them.
        encoding: The encoding of the model's spreadsheets, if that is not UTF-8.
        sheet: The sheet that has the transitions, if they are in a workbook with several.
        limits: The sizes past which the input is refused.
        tuning: The thresholds that choose how a large model is built.
        comm: A communicator of mpi4py. All its ranks must make this call. The first reads the
            spec, each compiles its share of the states, and the result is a `DistributedMDP`.

    Returns:
        The model, which is a `POMDP` if it has observations, and otherwise an `MDP`.

    Raises:
        SpecError: If a file cannot be read or has mistakes, each of which is given with its place.
        LimitError: If the input is larger than `limits` allows.
    """
    read = partial(model_source, spec, limits, property, properties, encoding, sheet)
    overrides = Overrides(parameters or {}, discount, horizon, average, observed)
    return _built(read, overrides, tuning, comm)


def from_spec(
    spec: Mapping[str, Any] | Spec,
    *,
    parameters: Mapping[str, Any] | None = None,
    discount: float | str | None = None,
    horizon: float | str | None = None,
    average: bool | None = None,
    observed: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    tuning: Tuning = DEFAULT_TUNING,
    comm: Any = None,
) -> Model:
    """Make a model from a spec that is written in Python.

    Args:
        spec: A `Spec`, or a dict with the keys of a spec file. It may hold tuples, numpy values
            and integer keys. A file that it names is looked for in the current folder. Under
            `data`, a data frame or a dict of columns may stand in place of a file's name.
        parameters: New values for some of the spec's `parameters` or `data`, as for `load`.
        discount: Replaces the spec's discount, and drops its `average`. Text is an expression.
        horizon: Replaces the spec's horizon, and drops its `average`. "none" removes the horizon.
        average: If true, the long-run average replaces the discount and the horizon.
        observed: If true, any observations are dropped, which leaves the MDP.
        limits: The sizes past which the input is refused.
        tuning: The thresholds that choose how a large model is built.
        comm: A communicator of mpi4py. All its ranks must make this call. The first reads the
            spec, each compiles its share of the states, and the result is a `DistributedMDP`.

    Returns:
        The model, which is a `POMDP` if it has observations, and otherwise an `MDP`.

    Raises:
        SpecError: If the spec has mistakes, each of which is given with its key.
        LimitError: If the model is larger than `limits` allows.
    """
    if not _is_spec_data(spec):
        raise input_error(
            f"a spec is a dict or a Spec, not {type(spec).__name__}", remedy="For a file, use load."
        )
    overrides = Overrides(parameters or {}, discount, horizon, average, observed)
    return _built(partial(model_source, spec, limits), overrides, tuning, comm)


def _built(
    read: Callable[[], ModelSource], overrides: Overrides, tuning: Tuning, comm: Any
) -> Model:
    if comm is None:
        return read().build_any(overrides, tuning)
    from mdpkit.base.mpi import MPICommunicator

    source = ModelSource.shared(read, overrides, MPICommunicator(comm))
    with source.comm.together():
        asked = source.recorded(overrides), replace(overrides, parameters={}), tuning
        if len(set(source.comm.gather(repr(asked)))) > 1:
            message = "the ranks give different parameters or options, but must share one model"
            raise input_error(message, remedy="For a model on each rank, leave out comm.")
        return DistributedMDP(source.build(overrides, tuning))


def model_source(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    limits: Limits = DEFAULT_LIMITS,
    property: str | None = None,
    properties: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> ModelSource:
    """Read all the files that a model needs. The arguments are those of `load` or `from_spec`."""
    with loading("reading"):
        model = _opened(spec, limits, property, properties, _SheetOptions(encoding, sheet))
    if sheet is not None and (model.kind != "spec" or model.side_file is None):
        remedy = """For a table under [data], use --set 'NAME={ file = "...", sheet = "..." }'."""
        raise input_error("a sheet is named, but no workbook has the transitions", remedy=remedy)
    return model


class _SheetOptions(NamedTuple):
    """What the user says about the model's spreadsheets, which goes before what a spec says."""

    encoding: str | None
    sheet: str | None


def _opened(
    spec: str | os.PathLike[str] | Mapping[str, Any] | Spec,
    limits: Limits,
    property: str | None,
    properties: str | os.PathLike[str] | None,
    options: _SheetOptions,
) -> ModelSource:
    name = os.fspath(spec) if isinstance(spec, str | os.PathLike) else None
    reader = READERS.get(Path(name or "").suffix.lower(), BuiltIn.SPEC)
    has_property = property is not None or properties is not None
    if has_property and name == "-":
        reader = BuiltIn.PRISM  # Standard input has no suffix to go by.
    if has_property and reader is not BuiltIn.PRISM:
        raise input_error(
            "a property goes only with a PRISM model", remedy="Those end in .prism, .pm, .nm, .sm."
        )

    if name is None:
        if not _is_spec_data(spec):
            raise input_error(f"a spec is a path, a dict or a Spec, not {type(spec).__name__}")
        return _open_spec_data(as_plain_data(spec, ROOT, limits), None, limits, options)
    if reader is BuiltIn.PRISM:
        return _open_prism(name, property, properties, limits)
    if name.startswith(_GYM_PREFIX):
        return ModelSource("gym", name.removeprefix(_GYM_PREFIX), limits=limits)
    if reader is BuiltIn.SHEET:
        return _open_sheet(name, limits, options)
    if reader is BuiltIn.CASSANDRA:
        return ModelSource("pomdp", None, _ascii_source(name, limits), limits=limits)
    if reader is BuiltIn.SPEC:
        source = read_source(name, limits)
        has_known_suffix = Path(source.name).suffix.lower() in READERS
        if not has_known_suffix and _SIGN_OF_CASSANDRA.search(source.text):
            return ModelSource("pomdp", None, source, limits=limits)
        return _open_spec_text(source, limits, options)
    content = read_bytes(find_file(name), limits)
    return ModelSource("file", content, _name_only(name), limits=limits, reader=reader)


def _is_spec_data(spec: object) -> bool:
    from mdpkit.readers.spec.schema import Spec  # It is slow to import, and only specs need it.

    return isinstance(spec, Mapping | Spec)


def _name_only(name: str) -> Source:
    """Return a source with no text, which gives an error its file but no line."""
    return Source(name, "", "toml")


def _open_prism(
    name: str, property: str | None, properties: str | os.PathLike[str] | None, limits: Limits
) -> ModelSource:
    side_file = None if properties is None else _ascii_source(os.fspath(properties), limits)
    return ModelSource("prism", property, _ascii_source(name, limits), side_file, limits)


def _ascii_source(path: str, limits: Limits) -> Source:
    """Read a file in a language that is ASCII, but whose comments come in any encoding."""
    return Source(path, read_text(path, limits, errors="replace"), "toml")


def _open_sheet(name: str, limits: Limits, options: _SheetOptions) -> ModelSource:
    """Open a sheet as a spec that has nothing but its rows. A .txt file may hold a spec instead."""
    path = Path(name)
    text = read_sheet_text(name, limits, options.encoding, options.sheet)
    if path.suffix.lower() == ".txt" and _SIGN_OF_A_SPEC.search(text):
        source = Source(name, text, language_of(text, ".txt"), folder=path.parent)
        return _open_spec_text(source, limits, options)
    rows = Source(name, text, "toml", folder=path.parent)
    return ModelSource("spec", {"transitions": name}, _name_only(name), rows, limits)


def _open_spec_text(source: Source, limits: Limits, options: _SheetOptions) -> ModelSource:
    with locating(source):
        return _open_spec_data(parse(source, limits), source, limits, options)


def _open_spec_data(
    data: dict[str, Any], source: Source | None, limits: Limits, options: _SheetOptions
) -> ModelSource:
    """Read the files that the spec names under `transitions` and `[data]`.

    The data is not yet validated, so a value of the wrong type is left for the schema to refuse.
    """
    folder = Path() if source is None else source.folder
    rows = None
    written = data.get("transitions")
    if isinstance(written, dict):  # Which columns are wanted is no matter for reading the file.
        written = written | {"measures": None, "columns": None}
    if entry := file_entry(written):
        path = path_beside_spec(entry["file"], folder, ROOT / "transitions")
        encoding = options.encoding or entry.get("encoding")
        text = read_sheet_text(path, limits, encoding, options.sheet or entry.get("sheet"))
        rows = Source(path, text, "toml")
    files = DataFiles.of_spec(data, folder, options.encoding, limits, in_python=source is None)
    if files.entries:
        data = data | {"data": data["data"] | files.for_schema()}
    return ModelSource("spec", data, source, rows, limits, data_files=files)
