"""The rule for distributions that every way into a model shares."""

import numpy as np

from mdpkit.arrays import EPSILON, Array, sum_rows

SUM_TOLERANCE = 1e-5
SUM_REMEDY = 'Probabilities must sum to 1, to within 1e-5. In a spec, write a third as "1/3".'


def is_probability(values: Array) -> Array:
    return (values >= 0) & (values <= 1 + 4 * EPSILON)


def sums_to_one(sums: Array) -> Array:
    # The margin admits 0.99999, whose distance from 1 rounds to just over the tolerance.
    close: Array = np.abs(sums - 1) <= SUM_TOLERANCE * (1 + 1e-9)
    return close


def normalise(chances: Array, offsets: Array) -> None:
    """Divide each row by its sum, in place. The error bounds rely on every model's rows being so."""
    sums = sum_rows(chances, offsets)
    if ((sums != 1) & (sums != 0)).any():
        chances /= np.repeat(sums, np.diff(offsets))


def without_noise(means: Array, magnitudes: Array) -> Array:
    """Expected rewards, with 0 where the terms cancel to within rounding: a fair bet gains nothing."""
    return np.where(np.abs(means) <= 8 * EPSILON * magnitudes, 0.0, means)
