"""What all plots share: the colours, the axes, the ticks, and saving to a file."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.base.extras import import_optional
from mdpkit.base.log import log
from mdpkit.base.output import replacing
from mdpkit.base.text import listing, printable, shorten, spell
from mdpkit.report.digits import short_texts

Axes = Any
"""A matplotlib `Axes`. The real type is not named, because matplotlib may not be installed."""
LegendEntry = tuple[Any, str]
"""Something that has been drawn, and its label in the legend."""

FORMATS = (".png", ".svg", ".pdf")
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
"""Okabe and Ito's palette, which readers with any common colour blindness can tell apart."""
BLUE = COLOURS[0]
VERMILION = COLOURS[5]

_LEGEND_ROWS = 14
MOST_LEGEND_ENTRIES = 2 * _LEGEND_ROWS
MOST_MARKERS = 60
"""The most points that can each have a full-sized marker without crowding."""

DASHES = ("-", "--", ":", "-.")
_MOST_TICKS = 25
_CHARACTERS_ACROSS = 48
"""About how much text fits side by side under the x axis."""
_LONGEST_UPRIGHT_NUMBER = 6


def library(module: str = "") -> Any:
    """Import matplotlib or one of its modules, or raise an error that says how to install it."""
    return import_optional(f"matplotlib.{module}" if module else "matplotlib", "plotting")


def plain_text(value: object, width: int = 50) -> str:
    """Return a value as text of limited length, which matplotlib will not read as a formula."""
    return printable(shorten(spell(value), width)).replace("$", r"\$")


def axes_for(ax: Axes | None) -> Axes:
    """Return the axes that the caller gave, or else those of a new pyplot figure."""
    if ax is None:
        _, ax = library("pyplot").subplots(layout="constrained")
    return ax


def panels(
    count: int,
    title: str | None,
    size: tuple[float, float] = (5.4, 4.2),
    stacked: bool = False,
) -> list[Axes]:
    """Return `count` axes in a row, or stacked, each with this width and height in inches.

    They are on a figure of their own. Pyplot does not know of it, so it needs no display.
    """
    n_rows = count if stacked else 1
    n_columns = 1 if stacked else count
    width, height = size
    figure = library("figure").Figure((width * n_columns, height * n_rows), layout="constrained")
    if title:
        figure.suptitle(plain_text(title, 45 * n_columns + 15), fontweight="bold")
    return list(figure.subplots(n_rows, n_columns, squeeze=False).ravel())


def line_style(series: int) -> dict[str, Any]:
    """Return the keywords that set one line apart: a colour, and dashes once colours run out."""
    repeat, colour = divmod(series, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[repeat % len(DASHES)]}


def label_axes(
    ax: Axes,
    x_label: str,
    y_label: str,
    entries: Sequence[LegendEntry] = (),
    legend_title: str | None = None,
    entry_width: int = 24,
) -> Axes:
    """Name the axes, and put any legend beside them, where it covers nothing."""
    ax.set(xlabel=plain_text(x_label), ylabel=plain_text(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if entries:
        handles, labels = zip(*entries, strict=True)
        ax.legend(
            handles,
            [plain_text(label, entry_width) for label in labels],
            title=legend_title and plain_text(legend_title),
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
            ncols=math.ceil(len(entries) / _LEGEND_ROWS),
        )
    return ax


def name_ticks(axis: Any, items: Sequence[Any]) -> None:
    """Label the positions 0, 1, ... with the items, or with every so many of them.

    Where the labels would collide, short numbers are thinned further and other text is slanted.
    """
    round_strides = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
    stride = next(stride for stride in round_strides if len(items) <= stride * _MOST_TICKS)
    labels = [plain_text(text, 18) for text in short_texts(items[::stride])]
    longest = max(map(len, labels), default=0)
    slant = {}
    if axis.axis_name == "x" and len(labels) * (1 + longest) > _CHARACTERS_ACROSS:
        if longest <= _LONGEST_UPRIGHT_NUMBER and not isinstance(items[0], str):
            stride *= 5 if str(stride).startswith("2") else 2  # It stays a round number.
            labels = [plain_text(text) for text in short_texts(items[::stride])]
        else:
            slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(np.arange(0, len(items), stride), labels, **slant)


def integer_ticks(axis: Any) -> None:
    """Put ticks only at whole numbers."""
    axis.set_major_locator(
        library("ticker").MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )


def check_can_save(path: Path, formats: Sequence[str] = FORMATS) -> None:
    """Raise before any work is done if the name has no picture format, or matplotlib is missing."""
    if path.suffix.lower() not in formats:
        raise input_error(
            f"the name {path} gives no picture format",
            remedy=f"End it in one of: {listing(formats)}.",
        )
    library()


def save(ax: Axes, path: Path) -> None:
    """Write the whole figure that these axes are on, in the format that the name ends in."""
    with replacing(path) as out, noting_missing_glyphs():
        ax.figure.savefig(out.buffer, format=path.suffix.lower().removeprefix("."), dpi=130)


@contextmanager
def noting_missing_glyphs() -> Iterator[None]:
    """Log one message, where matplotlib would warn of each character that its font lacks."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    if any("Glyph" in str(warning.message) for warning in caught):
        log.warning(
            "The font lacks some characters of your names. "
            "Choose another with font.family in matplotlibrc."
        )
