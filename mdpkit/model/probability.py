"""The rule for distributions that every way into a model shares.

A distribution may miss a sum of 1 by a little, as `0.33333` three times does, and is then rescaled.
That is safe only if the gap is small beside the less likely outcomes. In `0.99999, 0.000001` it is
nine times the second entry, and where it belongs would decide the answer.
"""

from typing import Any

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, row_pieces, sum_rows
from mdpkit.base.jit import inlined

SUM_TOLERANCE = 1e-5 * (1 + 1e-9)
"""The largest gap between a sum and 1. The margin admits 0.99999, whose gap rounds upwards."""
GAP_SHARE = 1e-3
"""The largest gap, as a share of the probability outside the largest entry."""
NOISE = 512 * EPSILON
"""What arithmetic in 64-bit floats can have left in a probability before we see it."""


def precision_of(array: Any) -> float:
    """The machine epsilon of a dense or sparse array, but no finer than that of 64-bit floats.

    Probabilities that were once 32-bit floats keep their larger errors when they are converted.
    """
    if array.dtype.kind != "f":
        return EPSILON
    return max(EPSILON, float(np.finfo(array.dtype).eps))


@inlined
def rounding_of(n_entries: Any, precision: float = EPSILON) -> Any:
    """How far from 1 rounding alone can take the sum of this many probabilities."""
    return NOISE + n_entries * precision


def without_negative_noise(values: Array, precision: float = EPSILON) -> Array:
    """Put 0 in place of values that are below 0 only by rounding, as `1 - 0.9 - 0.1` is."""
    if not (values < 0).any():
        return values
    is_noise = (values < 0) & (values >= -rounding_of(2, precision))
    return np.where(is_noise, 0.0, values)


def is_probability(values: Array) -> Array:
    """Whether each value is from 0 to 1, or above 1 only by rounding."""
    return (values >= 0) & (values <= 1 + NOISE)


def is_entry(values: Array) -> Array:
    """Whether each value can stand in a distribution. `sums_to_one` judges one just above 1."""
    return (values >= 0) & (values <= 1 + SUM_TOLERANCE)


@inlined
def sums_to_one(sums: Any, largest: Any, rounding: Any) -> Any:
    """Whether distributions are near enough to a sum of 1 to be rescaled.

    Each is given by its sum, its largest entry, and its `rounding_of`. These are arrays, or single
    numbers in a compiled kernel.
    """
    gaps = abs(sums - 1)
    is_only_rounding = gaps <= rounding
    is_harmless = gaps <= GAP_SHARE * (sums - largest)
    return (gaps <= SUM_TOLERANCE) & (is_only_rounding | is_harmless)


def is_distribution(probabilities: Array, precision: float = EPSILON) -> bool:
    """Whether a single vector passes `sums_to_one`."""
    largest = probabilities.max(initial=0)
    rounding = rounding_of(len(probabilities), precision)
    return bool(sums_to_one(probabilities.sum(), largest, rounding))


def largest_entries(sums: Array, of_outcomes: Array, of_successors: Array) -> Array:
    """What `sums_to_one` takes as the largest entry, where outcomes can share a successor.

    It is the probability of the likeliest successor, unless that is the only one. Then the gap can
    affect only the mix of the outcomes' rewards, and it is that of the likeliest outcome.
    """
    has_other_successors = sums - of_successors > NOISE
    return np.where(has_other_successors, of_successors, of_outcomes)


def sum_message(total: float, whose: str = "the") -> str:
    """The message for a distribution with this sum, given in enough digits to differ from 1."""
    shown = f"{total:.10g}"
    if shown == "1":
        shown = str(float(total))
    return f"{whose} probabilities sum to {shown}, not 1"


def sum_remedy(total: float) -> str:
    """The remedy for a distribution with this sum, which `sums_to_one` has refused."""
    gap = abs(total - 1)
    if gap > SUM_TOLERANCE:
        return (
            "Probabilities must sum to 1, to within 1e-5. "
            "Write a third as 1/3, which in a spec goes in quotes."
        )
    return (
        f"The gap of {gap:.2g} is too large beside the less likely outcomes to be rescaled away. "
        "Give more digits, or write the largest probability as 1 minus the others."
    )


def normalise(probabilities: Array, offsets: Array) -> None:
    """Divide each row by its sum, in place. The error bounds assume that this has been done."""
    for _, entries, own_offsets in row_pieces(offsets):
        sums = sum_rows(probabilities[entries], own_offsets)
        if ((sums != 1) & (sums != 0)).any():
            probabilities[entries] /= np.repeat(sums, np.diff(own_offsets))


def without_noise(means: Array, magnitudes: Array) -> Array:
    """Put 0 in place of mean rewards whose terms cancel to within rounding, as a fair bet's do.

    `magnitudes` are the means of the rewards' absolute values. Without this, a bet that can be
    repeated for ever would seem to have an infinite total.
    """
    return np.where(np.abs(means) <= 8 * EPSILON * magnitudes, 0.0, means)
