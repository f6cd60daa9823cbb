"""Aligned columns of text and numbers, for the terminal."""

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TextIO

from rich.cells import cell_len

from mdpkit.base.text import printable

Cell = tuple[str, str]
"""The heading of a column, and one row's text in that column."""

SEE_MORE = "Use --rows N, --format csv or -o FILE to see them."
"""What a table that is cut short says about its other rows."""
_FEWEST_DIGITS = 6
_MOST_DIGITS = 12


class RightAligned(str):
    """Text that is aligned to the right, as numbers are. It must already be safe to print."""

    __slots__ = ()


def figure(value: float | str | None, error: float = 0.0) -> RightAligned:
    """Format a number with up to nine digits, and none that its error bound leaves in doubt.

    A number whose error is large is not rounded, since little of it would be left. Text, such as
    "inf", is kept as it is, and None gives an empty cell.
    """
    if value is None or isinstance(value, str):
        return RightAligned(value or "")
    if math.isfinite(value) and 0 < error < 1e-3 * max(1.0, abs(value)):
        decimals = math.floor(-math.log10(2 * error))
        value = round(value, decimals) + 0.0  # Adding zero turns -0.0 into 0.0.
    return RightAligned(f"{value:.9g}")


def bound(error: float) -> str:
    """Format an error bound with two digits, rounded up so that it is still a bound."""
    rounded_up = Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(float(error)))
    return f"{float(rounded_up):.2g}"


def rounded_outwards(lower: float, upper: float) -> tuple[str, str]:
    """Format two bounds with enough digits to show their gap, so that they are still bounds."""
    size, gap = max(abs(lower), abs(upper)), upper - lower
    digits = _FEWEST_DIGITS
    if 0 < gap < math.inf:
        digits = min(max(digits, 2 + math.ceil(math.log10(size / gap))), _MOST_DIGITS)

    def text(end: float, rounding: str) -> str:
        rounded = Context(prec=digits, rounding=rounding).create_decimal(repr(float(end)))
        return f"{float(rounded) + 0.0:.{_MOST_DIGITS}g}"

    return text(lower, ROUND_FLOOR), text(upper, ROUND_CEILING)


def write_grid(rows: Iterable[Sequence[str]], out: TextIO, gap: str = "  ") -> None:
    """Write rows as aligned columns. Nothing is wrapped or cut, and no text is read as markup.

    A column is aligned to the right if any of its cells is a `RightAligned`.
    """
    grid = [
        [text if isinstance(text, RightAligned) else printable(text) for text in row]
        for row in rows
    ]
    columns = list(zip(*grid, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    is_numeric = [any(isinstance(text, RightAligned) for text in column) for column in columns]
    for row in grid:
        out.write(gap.join(map(_padded, row, widths, is_numeric)).rstrip() + "\n")


def _padded(text: str, width: int, is_right_aligned: bool) -> str:
    """Pad text to a width on the screen, where some characters take two places or none."""
    padding = " " * (width - cell_len(text))
    return padding + text if is_right_aligned else text + padding


def write_cells(rows: Sequence[Sequence[Cell]], out: TextIO, total: int = 0) -> None:
    """Write a table whose cells each carry their heading. An empty column is left out.

    If these are only the first of `total` rows, a last line says how many more there are.
    """
    if rows:
        headings = [heading for heading, _ in rows[0]]
        texts = [[text for _, text in row] for row in rows]
        shown = [column for column in range(len(headings)) if any(row[column] for row in texts)]
        write_grid(([row[column] for column in shown] for row in [headings, *texts]), out)
    if len(rows) < total:
        out.write(f"... and {total - len(rows):,} more. {SEE_MORE}\n")
