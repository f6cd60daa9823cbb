"""The options with which a user changes a model as it is loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mdpkit.base.errors import ROOT, KeyPath, Problems, input_error
from mdpkit.base.limits import Limits
from mdpkit.base.text import quote, suggest
from mdpkit.model.criterion import Criterion, Unspecified, checked_criterion, keywords_of
from mdpkit.readers.data import as_plain_data
from mdpkit.readers.entries import entry_of, root_of, with_entry
from mdpkit.readers.settings import CommandLineText, as_typed, setting_for
from mdpkit.readers.tables.sources import table_description

_CRITERION_KEYS = ("discount", "horizon", "average")


@dataclass(frozen=True)
class Overrides:
    """New values for a model's parameters and criterion. None leaves the model's own in place.

    A spec takes them all through `applied_to`. The reader of any other format calls `criterion`,
    and either `settings_for` or `refuse_parameters`.
    """

    parameters: Mapping[str, Any] = field(default_factory=dict)
    """By name. For a spec, a name may also be that of a table under `[data]`, or of an entry."""
    discount: float | str | None = None
    """A number, or the text of an expression."""
    horizon: float | str | None = None
    """A number, the text of an expression, or "none", which removes the horizon."""
    average: bool | None = None
    observed: bool = False
    """Whether to drop any observations, which leaves the MDP in which the state is seen."""

    @property
    def paths(self) -> frozenset[KeyPath]:
        """The keys of a spec whose values are replaced."""
        paths: list[KeyPath] = [(key,) for key in _CRITERION_KEYS if getattr(self, key) is not None]
        paths += [("parameters", root_of(str(name))) for name in self.parameters]
        return frozenset(paths)

    @property
    def has_criterion(self) -> bool:
        """Whether a discount, a horizon or the long-run average is asked for."""
        return self.discount is not None or self.horizon is not None or bool(self.average)

    @property
    def given_criterion(self) -> dict[str, Any]:
        """Those of `discount`, `horizon` and `average` that are given, with numbers as numbers."""
        given = {key: getattr(self, key) for key in _CRITERION_KEYS}
        return {key: as_typed(value) for key, value in given.items() if value is not None}

    def criterion(
        self, own: Criterion, limits: Limits, *, in_continuous_time: bool = False
    ) -> Criterion:
        """Return the criterion to use for a model that is not a spec, and came with `own`."""
        if not self.has_criterion:
            return own
        from mdpkit.expressions.scope import Scope  # Many models need none of its many modules.

        own_keys: Mapping[str, Any] = {} if isinstance(own, Unspecified) else keywords_of(own)
        keys = self._with_criterion(own_keys, limits)

        def evaluated(key: str) -> object:
            value = keys.get(key)
            return None if value is None else Scope(limits).constant(value, ROOT)

        return checked_criterion(
            evaluated("discount"),
            evaluated("horizon"),
            keys.get("average", False),
            in_continuous_time=in_continuous_time,
        )

    def applied_to(self, data: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
        """Return a copy of a spec's data with the new criterion and parameters in it.

        What is set for the tables under `[data]` is left to `tables.sources.DataFiles`.
        """
        result = self._with_criterion(data, limits)
        defaults = data.get("parameters", {})
        tables = data.get("data", {})
        if self.parameters and isinstance(defaults, dict) and isinstance(tables, dict):
            given = self.plain_parameters(limits)
            _check_names(given, [*defaults, *tables])
            parameters = dict(defaults)
            for name in sorted(given, key=len):  # A table is replaced before its entries are.
                if (root := root_of(name)) in defaults:
                    parameters[root] = with_entry(parameters[root], name, given[name])
            if parameters:
                result["parameters"] = parameters
        return result

    def recorded(self, spec: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
        """Return the parameters as a result records them, given the spec's data if there is a spec.

        Each has the value that the model saw. A table under `[data]` is given by its file's name,
        or by the size of its data frame.
        """
        if not self.parameters:
            return {}
        used = self.applied_to(spec, limits).get("parameters", {}) if spec else {}
        recorded = {}
        for name, given in self.plain_parameters(limits).items():
            if (root := root_of(name)) in used:
                recorded[name] = entry_of(used[root], name)
            elif spec and name == root:
                recorded[name] = table_description(given)
            else:
                recorded[name] = as_typed(given) if isinstance(given, CommandLineText) else given
        return recorded

    def plain_parameters(self, limits: Limits) -> dict[str, Any]:
        """Return the parameters as plain data."""
        given: dict[str, Any] = as_plain_data(self.parameters, ROOT / "parameters", limits)
        return given

    def settings_for(self, defaults: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
        """Return the parameters as plain data, each of the kind that its default has."""
        given = self.plain_parameters(limits)
        return {name: setting_for(name, value, defaults.get(name)) for name, value in given.items()}

    def refuse_parameters(self, files: str) -> None:
        """Raise `SpecError` if a parameter is set. `files` names a format that has none.

        It is a plural, such as "arrays".
        """
        if self.parameters:
            name = next(iter(self.parameters))
            raise input_error(f"{files} have no parameter {name} to set")

    def _with_criterion(self, data: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
        """Return a copy of the data with the new criterion, less the keys that clash with it."""
        removes_horizon = isinstance(self.horizon, str) and self.horizon.lower() == "none"
        new_values = {}
        if self.discount is not None:
            new_values["discount"] = as_plain_data(self.discount, ROOT / "discount", limits)
        if self.horizon is not None and not removes_horizon:
            new_values["horizon"] = as_plain_data(self.horizon, ROOT / "horizon", limits)

        result = dict(data)
        if new_values:
            result.pop("average", None)
        if self.average is not None:
            result["average"] = self.average
        if self.average:
            result.pop("discount", None)
        if self.average or removes_horizon:
            result.pop("horizon", None)
        return result | new_values


def _check_names(names: Iterable[str], known: list[str]) -> None:
    """Refuse each parameter that the spec does not have."""
    problems = Problems()
    for name in map(root_of, names):
        if name in known:
            continue
        if name in _CRITERION_KEYS:
            remedy = f"It has an option of its own: --{name}."
            problems.add(f"{name} is not a parameter", remedy=remedy)
        else:
            remedy = suggest(name, known) or "The spec has no [parameters]."
            problems.add(f"there is no parameter {quote(name)} to set", remedy=remedy)
    problems.raise_if_any()
