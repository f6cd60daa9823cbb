"""The four kinds of features that need only a state's variables, each with its settings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from mdpkit.base.checks import checked_integer
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote

Sizes = int | Sequence[int]
"""One size for all variables, or one for each variable that is not made of labels."""


@dataclass(frozen=True, kw_only=True)
class Kind:
    """The settings that every kind has, which say where in the unit cube a state lies."""

    name: ClassVar[str]
    main_setting: ClassVar[str]
    """The setting that a bare number stands for, as in `aggregate:10`."""

    variables: Sequence[str | int] | None = None
    ranges: Mapping[str | int, tuple[float, float]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.variables is not None:
            chosen = _as_tuple(self.variables)
            if not chosen:
                raise input_error("variables must name at least one variable")
            object.__setattr__(self, "variables", chosen)
        if not isinstance(self.ranges, Mapping):
            raise input_error('ranges must be a dict, such as {"x1": (-3, 3)}')
        ranges = {name: _checked_range(name, ends) for name, ends in self.ranges.items()}
        object.__setattr__(self, "ranges", ranges)

    def _check(self, setting: str, least: int = 1, *, by_variable: bool = False) -> None:
        """Refuse a setting that is not None, a whole number or, `by_variable`, several."""
        given = getattr(self, setting)
        if given is None:
            return
        checked: Sizes
        if by_variable and _is_several(given):
            checked = tuple(checked_integer(each, setting, least) for each in given)
        else:
            checked = checked_integer(given, setting, least)
        object.__setattr__(self, setting, checked)


@dataclass(frozen=True)
class Tiles(Kind):
    """Tile coding: grids that are offset from each other, with a feature for each tile.

    Args:
        tiles: How many tiles span a variable's range, or a number for each variable. The default
            is 8, or fewer if there are many variables.
        tilings: The number of grids, which is how many features are 1 in each state.
        memory: The most features. If there are more tiles than this, they share by hashing.
        variables: The variables to use, by name or position. The default is all.
        ranges: For some variables, the lowest and the highest value to tell apart.

    Raises:
        SpecError: If a setting is not valid.
    """

    name = "tiles"
    main_setting = "tiles"

    tiles: Sizes | None = None
    tilings: int = 8
    memory: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("tiles", by_variable=True)
        object.__setattr__(self, "tilings", checked_integer(self.tilings, "tilings"))
        self._check("memory", least=self.tilings)


@dataclass(frozen=True)
class Aggregate(Kind):
    """State aggregation: one grid, with a feature for each group of neighbouring states.

    Args:
        groups: Into how many equal parts a variable's range is cut, or a number for each variable.
            The default is 10, or fewer if there are many variables.
        variables: The variables to use, by name or position. The default is all.
        ranges: For some variables, the lowest and the highest value to tell apart.

    Raises:
        SpecError: If a setting is not valid.
    """

    name = "aggregate"
    main_setting = "groups"

    groups: Sizes | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("groups", by_variable=True)


@dataclass(frozen=True)
class Fourier(Kind):
    """The Fourier cosine basis: `cos(pi * c . x)` for each vector `c` of whole frequencies.

    Args:
        order: The highest frequency along a variable, or one for each variable. The default is 5,
            or less if there are many variables.
        coupling: The most variables that one feature depends on. The default is all, unless there
            are too many for the default order.
        variables: The variables to use, by name or position. The default is all.
        ranges: For some variables, the lowest and the highest value to tell apart.

    Raises:
        SpecError: If a setting is not valid.
    """

    name = "fourier"
    main_setting = "order"

    order: Sizes | None = None
    coupling: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("order", least=0, by_variable=True)
        self._check("coupling")


@dataclass(frozen=True)
class Polynomial(Kind):
    """Products of powers of the variables, each of which is first scaled to run from 0 to 1.

    Args:
        degree: The most that the powers in one product add up to. The default is 3, or less if
            there are many variables.
        variables: The variables to use, by name or position. The default is all.
        ranges: For some variables, the lowest and the highest value to tell apart.

    Raises:
        SpecError: If a setting is not valid.
    """

    name = "polynomial"
    main_setting = "degree"

    degree: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("degree", least=0)


KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Tiles, Fourier, Polynomial, Aggregate)}


def _is_several(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def _as_tuple(variables: Sequence[str | int]) -> tuple[object, ...]:
    """One variable may be given without a list around it."""
    return tuple(variables) if _is_several(variables) else (variables,)


def _checked_range(name: str | int, ends: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise input_error(
            f"the range of {name} must be two finite numbers, the lower first, not {quote(ends)}"
        )
    return low, high
