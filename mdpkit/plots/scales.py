"""Scales that several pictures can share, so that one value or action looks the same in all.

Those of actions come from all of an aspect's actions, and not only from those in one picture.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.report.choices import Aspect
from mdpkit.report.digits import to_digits

_DIGITS = 3


@dataclass(frozen=True, eq=False)
class ValueScale:
    """The range of the values in some pictures, and how to write each one briefly."""

    values: Array
    """Those of all the pictures, with NaN where there is no state."""

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest finite value, or a range around them if they are equal."""
        finite = self.values[np.isfinite(self.values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        margin = 0.0 if low < high else abs(low) / 10 or 1.0
        return low - margin, high + margin

    @cached_property
    def longest_text(self) -> int:
        """The most characters that `text` gives for any of the values."""
        return max(
            len(self.text(value)) for value in np.unique(self.values[~np.isnan(self.values)])
        )

    def text(self, value: float) -> str:
        """Write a value to three digits, without any that are tiny beside the scale's ends."""
        decimals = _DIGITS - math.floor(math.log10(max(map(abs, self.limits))))
        if abs(value) < 10.0 ** (_DIGITS - 1 - decimals):  # Rounding twice could change a digit.
            rounded = round(float(value), decimals)
            return "≈0" if value and not rounded else to_digits(rounded, _DIGITS)
        return to_digits(value, _DIGITS)


def amounts_in(aspect: Aspect) -> Array:
    """Return the different amounts that an aspect has, in rising order."""
    amounts = aspect.amounts(np.array(list(aspect.shown), int))
    return np.unique(amounts[~np.isnan(amounts)])


def categories_in(aspect: Aspect, actions: Array, *, with_amounts: bool) -> tuple[list[str], Array]:
    """Return the texts of an aspect's actions, and the index among them of each of `actions`.

    The index is -1 for no action. Unless `with_amounts`, it is -1 for one with an amount too.
    """
    listed = np.append(actions, np.array(list(aspect.shown), int))
    if not with_amounts:
        listed = np.where(np.isnan(aspect.amounts(listed)), listed, -1)
    texts, categories = aspect.categories(listed)
    return texts, categories[: actions.size].reshape(actions.shape)
