"""The points of a sweep: each sample, with each listed point, with each point of the grid."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mdpkit.base.checks import checked_integer
from mdpkit.base.errors import ROOT, input_error
from mdpkit.base.text import quote
from mdpkit.readers.data import as_plain_data
from mdpkit.readers.entries import entry_of, root_of
from mdpkit.readers.settings import setting_for
from mdpkit.sweeps.listed import listed_columns
from mdpkit.sweeps.points import CRITERION_NAMES, Job, Point
from mdpkit.sweeps.result import COLUMNS, POLICY_NAME, SAMPLE, START_ACTION

MOST_POINTS = 1_000_000

Columns = dict[str, list[Any]]
"""For each of some names that vary together, its values."""


@dataclass(frozen=True)
class Design:
    """What the user asked to vary. The attributes are the arguments of `sweep`."""

    vary: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    points: str | os.PathLike[str] | Iterable[Mapping[str, Any]] | None = None
    sample: Mapping[str, str] = field(default_factory=dict)
    samples: int | None = None
    seed: int | None = None
    encoding: str | None = None
    best: str | None = None


def points_of(job: Job, design: Design) -> list[Point]:
    """Check the names and values of a design, and list its points. The last name varies fastest."""
    if not (isinstance(design.vary, Mapping) and isinstance(design.sample, Mapping)):
        raise input_error("vary and sample must each be a dict, by name")
    axes = [_checked(job, {name: given}) for name, given in design.vary.items()]
    if design.points is not None:
        listed = listed_columns(design.points, design.encoding, job.model.limits)
        if isinstance(design.points, str | os.PathLike):
            listed = _in_own_case(job, listed)
        axes.insert(0, _checked(job, listed))
    if design.sample:
        varied = [name for axis in axes for name in axis]
        axes.insert(0, _checked(job, _drawn(job, design, varied)))
    elif design.samples is not None or design.seed is not None:
        remedy = "Give a name and its distribution, as in --sample 'price=normal(8, 1)'."
        raise input_error("samples and seed go only with sample", remedy=remedy)
    if not axes:
        remedy = "Give --vary price=1:2:5, --sample 'price=normal(8, 1)' or --points FILE."
        raise input_error("nothing is varied", remedy=remedy)

    names = [name for axis in axes for name in axis]
    _check_names(job, design, names)
    rows = [list(zip(*axis.values(), strict=True)) for axis in axes]
    _check_count(math.prod(map(len, rows)))
    return [
        dict(zip(names, itertools.chain(*parts), strict=True)) for parts in itertools.product(*rows)
    ]


def _in_own_case(job: Job, sheet: Columns) -> Columns:
    """Give a heading the letter case of the name that it stands for, if there is just one such."""
    if job.model.kind == "prism":
        return sheet  # Its constants are not known yet, and one might be called `Horizon`.
    parameters = job.model.content.get("parameters") if job.model.kind == "spec" else None
    known = {*CRITERION_NAMES, *(parameters if isinstance(parameters, dict) else ())}
    columns: Columns = {}
    for heading, values in sheet.items():
        root = root_of(heading)
        matches = [name for name in known if name.casefold() == root.casefold()]
        name = heading.replace(root, matches[0], 1) if len(matches) == 1 else heading
        columns[heading if name in sheet or name in columns else name] = values
    return columns


def _drawn(job: Job, design: Design, varied: list[str]) -> Columns:
    from mdpkit.sweeps.draws import drawn_columns

    if design.samples is None:
        raise input_error("how many samples are wanted?", remedy="Add, say, --samples 1000.")
    count = checked_integer(design.samples, "samples")
    _check_count(count)
    seed = checked_integer(design.seed or 0, "the seed", least=0)
    return drawn_columns(job, design.sample, count, seed, varied)


def _check_count(count: int) -> None:
    if count > MOST_POINTS:
        raise input_error(f"the sweep has {count:,} points, past the limit of {MOST_POINTS:,}")


def _check_names(job: Job, design: Design, names: list[str]) -> None:
    """Refuse a name that would stand twice in a row of the result."""
    taken = set(COLUMNS)
    if design.sample:
        taken |= {SAMPLE, START_ACTION}
    if job.policies:
        taken.add(POLICY_NAME)
    for position, name in enumerate(names):
        if name in taken:
            raise input_error(
                f"{name} is the name of a column of the result", remedy="Rename the parameter."
            )
        if name in names[:position]:
            remedy = "Give it under only one of --vary, --sample and --points."
            raise input_error(f"{name} is varied twice", remedy=remedy)


def _checked(job: Job, axis: Mapping[str, Any]) -> Columns:
    return {name: _checked_values(job, name, given) for name, given in axis.items()}


def _checked_values(job: Job, name: str, given: Any) -> list[Any]:
    """Return one name's values as plain data, each of the kind that the parameter has."""
    values = []
    if isinstance(given, Iterable) and not isinstance(given, str):
        values = list(itertools.islice(given, MOST_POINTS + 1))  # It may be endless.
    if not values:
        raise input_error(f"{name} needs a list of values, not {quote(given)}")
    if _is_overridden(job, name):
        raise input_error(f"{name} is both varied and set")
    default = _default_value(job, name)
    values = as_plain_data(values, ROOT / name, job.model.limits)
    return [setting_for(name, value, default) for value in values]


def _is_overridden(job: Job, name: str) -> bool:
    """Whether the job already sets this name for all points."""
    overrides = job.overrides
    if name in overrides.parameters:
        return True
    return name in CRITERION_NAMES and bool(getattr(overrides, name) or overrides.average)


def _default_value(job: Job, name: str) -> Any:
    """Return the value that the spec gives a parameter, or None if that is not known."""
    defaults = job.model.content.get("parameters") if job.model.kind == "spec" else None
    root = root_of(str(name))
    if not isinstance(defaults, dict) or root not in defaults:
        return None
    if root in job.overrides.parameters:  # Its entries are those of the new value.
        defaults = job.overrides.applied_to(job.model.content, job.model.limits)["parameters"]
    return entry_of(defaults[root], str(name))
