"""`load` and `from_spec`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdpkit.compiler.listed import compile_listed
from mdpkit.errors import ROOT, mistake
from mdpkit.limits import DEFAULT_LIMITS, Limits
from mdpkit.model.mdp import MDP
from mdpkit.spec.overrides import Overrides
from mdpkit.spec.read import parse, read_source
from mdpkit.spec.rows import Columns, sheet_beside
from mdpkit.spec.schema import Spec
from mdpkit.spec.source import Source, locating
from mdpkit.spec.validate import plain, validated


def load(
    spec: str | os.PathLike[str],
    *,
    parameters: Mapping[str, Any] | None = None,
    discount: float | str | None = None,
    horizon: int | str | None = None,
    average: bool | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> MDP:
    """Compile a TOML or JSON file, `"-"` for standard input, or the bundled spec of that name.

    `parameters` overrides some of `[parameters]`. `discount` and `horizon` each replace their own key and
    drop `average`; `horizon="none"` removes the horizon; `average=True` drops both.
    """
    overrides = Overrides(parameters or {}, discount, horizon, average)
    source = replace(read_source(os.fspath(spec), limits), overridden=overrides.paths)
    with locating(source):
        return _compiled(overrides.applied_to(parse(source, limits), limits), limits, source)


def from_spec(
    spec: Mapping[str, Any] | Spec,
    *,
    parameters: Mapping[str, Any] | None = None,
    discount: float | str | None = None,
    horizon: int | str | None = None,
    average: bool | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> MDP:
    """Compile a dict with the keys of a spec, or a `Spec`. The keywords are those of `load`."""
    if not isinstance(spec, Mapping | Spec):
        raise mistake(f"a spec is a dict or a Spec, not {type(spec).__name__}", remedy="For a file, use load.")
    overrides = Overrides(parameters or {}, discount, horizon, average)
    with locating(None):
        return _compiled(overrides.applied_to(plain(spec, ROOT, limits), limits), limits, None)


def _compiled(data: dict[str, Any], limits: Limits, source: Source | None) -> MDP:
    try:
        spec = validated(data, limits)
        if isinstance(spec.transitions, str):
            sheet = sheet_beside(spec.transitions, source.folder if source else Path(), limits)
            with sheet.locating("transitions"):
                return compile_listed(spec, Columns.of_sheet(sheet), limits)
        if spec.transitions is not None:
            return compile_listed(spec, Columns.of_rows(spec.transitions), limits)
        if spec.variables is not None:
            from mdpkit.compiler.rules import compile_rules

            return compile_rules(spec, limits, source)
    except RecursionError:
        remedy = "Shorten the longest chain of expressions or `let`s that use one another."
        raise mistake("the spec is nested too deeply to evaluate", remedy=remedy) from None
    remedy = "Write `transitions` (the listed form) or [variables] (the rule form). See `mdpkit examples`."
    raise mistake("the spec describes no model", remedy=remedy)
