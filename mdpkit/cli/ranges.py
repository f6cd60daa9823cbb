"""FROM:TO:COUNT, the range of values that `--vary` takes in `sweep` and in `learn`."""

import math
from fractions import Fraction

from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.readers.settings import literal
from mdpkit.sweeps.design import MOST_POINTS


def evenly_spaced(text: str) -> list[int] | list[float]:
    """Read FROM:TO:COUNT as that many numbers, both ends included: integers if all are whole."""
    first, last, count = (literal(part.strip()) for part in text.split(":"))
    are_numbers = all(type(end) in (int, float) and math.isfinite(end) for end in (first, last))
    if not (are_numbers and type(count) is int and 1 <= count <= MOST_POINTS):
        raise input_error(
            f"{quote(text)} is not FROM:TO:COUNT, "
            f"with two numbers and a count from 1 to {MOST_POINTS:,}"
        )
    # In fractions, so that 0:1:11 has 0.3 and not 0.30000000000000004.
    start = Fraction(str(first))
    step = (Fraction(str(last)) - start) / max(1, count - 1)
    values = [start + step * index for index in range(count)]
    if all(value.denominator == 1 for value in values):
        return [int(value) for value in values]
    return [float(value) for value in values]
