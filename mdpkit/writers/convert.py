"""Writing a model in another format, and saying what that format cannot hold."""

from pathlib import Path
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.properties import Properties
from mdpkit.readers.load import ModelSource
from mdpkit.readers.overrides import Overrides
from mdpkit.readers.spec.columns import Columns, parse_rows_sheet
from mdpkit.writers.registry import writer_for
from mdpkit.writers.spec import SPEC_SUFFIXES, keep_tables, write_spec
from mdpkit.writers.unrolled import unrolled, unrolled_pomdp


def convert(model: ModelSource, overrides: Overrides, path: Path) -> list[str]:
    """Write a model in the format that the suffix of `path` names.

    A spec that goes to TOML or JSON keeps its form and its expressions. In every other case, it is
    the built model that is written. Returns what was changed or left out, and then any warnings.
    """
    writer = writer_for(path)
    built = model.build_any(overrides)
    mdp = built.mdp if isinstance(built, POMDP) else built
    if isinstance(mdp.criterion, Properties):
        raise mdp.criterion.error()
    if model.kind == "spec" and path.suffix.lower() in SPEC_SUFFIXES:
        notes = _copy_spec(model, overrides, path)
    elif isinstance(built, POMDP):
        if not hasattr(writer, "write_pomdp"):
            remedy = "Write .pomdp, .toml, .json or .npz. Or drop them with --observed."
            raise input_error(f"a {path.suffix} file has no observations", remedy=remedy)
        notes = _lost_in_building(model, mdp)
        flat = unrolled_pomdp(built, notes) if mdp.depends_on_time else built
        writer.write_pomdp(flat, path, notes)
    else:
        notes = _lost_in_building(model, mdp)
        writer.write(unrolled(mdp, notes) if mdp.depends_on_time else mdp, path, notes)
    return notes + [f"warning: {warning}" for warning in mdp.warnings]


def _lost_in_building(model: ModelSource, mdp: MDP) -> list[str]:
    """Return a note for each thing in the source that no file of the built model has."""
    notes = []
    if mdp.policies:
        notes.append(f"The policies are not kept: {listing(mdp.policies)}.")
    if mdp.features:
        notes.append(f"The features are not kept: {listing(mdp.features)}.")
    if mdp.question.summary is not None:
        notes.append("[summary] is not kept.")
    if model.kind == "prism" or (model.kind == "spec" and model.content.get("parameters")):
        notes.append("Parameters and expressions are replaced by their values.")
    return notes


def _copy_spec(model: ModelSource, overrides: Overrides, path: Path) -> list[str]:
    """Write a spec's own data, with the overrides and any CSV rows in it, and return the notes."""
    data = overrides.applied_to(model.content, model.limits)
    if model.side_file is not None:
        entry = data["transitions"] if isinstance(data["transitions"], dict) else {}
        sheet = parse_rows_sheet(model.side_file)
        columns = Columns.of_sheet(sheet, entry.get("measures", []), entry.get("columns", []))
        data["transitions"] = columns.tables()
    if overrides.observed:
        data = _without_observations(data)
    notes = keep_tables(data, model, overrides, path)
    write_spec(data, path)
    source = model.source
    may_have_comments = source is not None and source.format == "toml" and "#" in source.text
    return [*notes, "Comments are not kept."] if may_have_comments else notes


def _without_observations(table: dict[str, Any]) -> dict[str, Any]:
    """Return a spec, or one of its rows, steps or outcomes, with no key that observes."""
    kept = {key: value for key, value in table.items() if key not in ("observe", "observation")}
    for key in ("transitions", "then", "outcomes"):
        if isinstance(kept.get(key), list):
            kept[key] = list(map(_without_observations, kept[key]))
    for key in ("actions", "events"):
        if isinstance(kept.get(key), dict):
            kept[key] = {name: _without_observations(step) for name, step in kept[key].items()}
    return kept
