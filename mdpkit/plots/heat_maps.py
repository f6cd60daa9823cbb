"""Values and policies over two variables, as grids of coloured cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.plots.scales import ValueScale, amounts_in, categories_in
from mdpkit.plots.style import (
    COLOURS,
    MOST_LEGEND_ENTRIES,
    Axes,
    integer_ticks,
    label_axes,
    library,
    name_ticks,
    plain_text,
)
from mdpkit.report.choices import Aspect
from mdpkit.report.digits import short_texts
from mdpkit.report.slices import Axis, Slice

# The most cells along either side of a grid that can each hold a value or a name.
_MOST_VALUES_ACROSS = 15
_MOST_NAMES_ACROSS = 30

_MOST_LABELLED_CELLS = 12
"""With more values than this, a real or uneven variable is drawn to scale."""

_POINTS_PER_INCH = 72
_LARGEST_FONT = 12.0
_SMALLEST_FONT = 5

_COLOURS_BESIDE_A_SCALE = ("#cc79a7", "#009e73", "#d9d9d9", "#d55e00", "#000000")


def draw_value_map(
    ax: Axes, grid: Slice, values: Array, label: str, scale: ValueScale | None = None
) -> Axes:
    """Colour each cell by its value, and on a small grid also write the value in it.

    By default the scale is that of these values alone.
    """
    scale = scale or ValueScale(values)
    low, high = scale.limits
    image = draw_cells(ax, grid, np.ma.masked_invalid(values), cmap="viridis", vmin=low, vmax=high)
    _add_colour_bar(ax, image, label)
    if max(values.shape) <= _MOST_VALUES_ACROSS and not _is_to_scale(grid):
        cells = np.argwhere(grid.cells >= 0)
        texts = {(row, column): scale.text(values[row, column]) for row, column in cells}
        _write_in_cells(ax, image, texts, scale.longest_text)
    return ax


def draw_action_map(ax: Axes, grid: Slice, actions: Array, aspect: Aspect) -> Axes:
    """Colour each cell by its action's amount or name, and on a small grid also write that in it.

    `actions` has each cell's index into the model's actions, or -1 where none is taken. The colours
    are shared out among all the aspect's actions, so pictures with one aspect can be compared.
    """
    amounts = np.ma.masked_invalid(aspect.amounts(actions))
    scale = amounts_in(aspect)
    layers = []
    if len(scale) > 2:
        image = _draw_amounts(ax, grid, amounts, (scale[0], scale[-1]))
        colour_bar = _add_colour_bar(ax, image, aspect.title)
        if not (scale % 1).any():
            integer_ticks(colour_bar.ax.yaxis)
        layers.append((image, short_texts(scale.tolist())))
    labels, categories = categories_in(aspect, actions, with_amounts=not layers)
    if labels or not layers:
        title = None if layers else aspect.title
        image = _draw_categories(ax, grid, np.ma.masked_less(categories, 0), labels, title)
        layers.append((image, labels))
    if max(actions.shape) <= _MOST_NAMES_ACROSS and not _is_to_scale(grid):
        for image, all_texts in layers:
            cells = np.argwhere(~np.ma.getmaskarray(image.get_array()))
            texts = {(row, column): aspect.texts[actions[row, column]] for row, column in cells}
            _write_in_cells(ax, image, texts, max(map(len, all_texts), default=1))
    return ax


def _draw_amounts(ax: Axes, grid: Slice, amounts: Array, limits: tuple[float, float]) -> Any:
    """Colour cells on a continuous scale, which is centred on 0 if its limits have both signs."""
    low, high = limits
    if low < 0 < high:
        limit = 1.15 * max(-low, high)
        return draw_cells(ax, grid, amounts, cmap="RdBu", vmin=-limit, vmax=limit)
    return draw_cells(ax, grid, amounts, cmap="cividis", vmin=low, vmax=high)


def _draw_categories(
    ax: Axes, grid: Slice, categories: Array, labels: Sequence[str], legend_title: str | None
) -> Any:
    """Colour cells by their index into `labels`, and add a legend.

    Without a title, these are the few cells that a colour scale leaves out.
    """
    assert grid.y is not None
    colours: Any
    if legend_title is None and len(labels) <= len(_COLOURS_BESIDE_A_SCALE):
        colours = _COLOURS_BESIDE_A_SCALE
    elif len(labels) < len(COLOURS):
        colours = COLOURS
    else:
        colours = library().colormaps["cividis"](np.linspace(0, 1, len(labels)))
    colour_map = library("colors").ListedColormap(colours)
    image = draw_cells(ax, grid, categories, cmap=colour_map, vmin=-0.5, vmax=colour_map.N - 0.5)
    entries = [
        (library("patches").Patch(color=colour_map(category)), label)
        for category, label in enumerate(labels[:MOST_LEGEND_ENTRIES])
    ]
    label_axes(ax, grid.x.name, grid.y.name, entries, legend_title)
    if legend_title is None:  # It goes beyond the colour bar.
        ax.get_legend().set_bbox_to_anchor((1.22, 1))
    return image


def draw_cells(ax: Axes, grid: Slice, numbers: Array, **colouring: Any) -> Any:
    """Draw a number for each cell as an image, on axes that are labelled with the variables."""
    assert grid.y is not None
    ax.set(xlabel=plain_text(grid.x.name), ylabel=plain_text(grid.y.name))
    if _is_to_scale(grid):
        edges = _cell_edges(ax.xaxis, grid.x), _cell_edges(ax.yaxis, grid.y)
        return ax.pcolormesh(*edges, numbers, rasterized=True, **colouring)
    image = ax.imshow(
        numbers,
        origin="upper" if grid.runs_down else "lower",
        aspect="equal" if has_square_cells(grid) else "auto",
        interpolation="nearest",
        **colouring,
    )
    name_ticks(ax.xaxis, grid.x.items)
    name_ticks(ax.yaxis, grid.y.items)
    return image


def has_square_cells(grid: Slice) -> bool:
    """Return whether cells are drawn square, as in a grid world or a nearly square grid."""
    is_nearly_square = max(grid.cells.shape) <= 1.5 * min(grid.cells.shape)
    return bool(grid.arrows) or (is_nearly_square and not _is_to_scale(grid))


def _is_to_scale(grid: Slice) -> bool:
    """Return whether cells differ in size, or lie between round numbers that serve as ticks."""
    assert grid.y is not None
    return not grid.arrows and (_needs_scale(grid.x) or _needs_scale(grid.y))


def _needs_scale(axis: Axis) -> bool:
    if not axis.is_numeric or len(axis.items) <= _MOST_LABELLED_CELLS:
        return False
    items = np.array(axis.items)
    return items.dtype.kind == "f" or bool(np.ptp(np.diff(items)))


def _cell_edges(ticks: Any, axis: Axis) -> Array:
    """Set an axis's ticks, and return the borders of its cells: midway between its values."""
    if not _needs_scale(axis):
        name_ticks(ticks, axis.items)
        return np.arange(len(axis.items) + 1) - 0.5
    items = np.pad(np.array(axis.items, float), 1, "reflect", reflect_type="odd")
    edges: Array = (items[:-1] + items[1:]) / 2
    return edges


def _add_colour_bar(ax: Axes, image: Any, label: str) -> Any:
    beside = ax.inset_axes((1.03, 0, 0.035, 1))
    return ax.figure.colorbar(image, cax=beside, label=plain_text(label))


def _write_in_cells(
    ax: Axes, image: Any, texts: Mapping[tuple[int, int], str], n_characters: int
) -> None:
    """Write texts by row and column, in white on dark cells, unless they would be too small.

    Their size is that at which `n_characters` fit.
    """
    font_size = _fitting_font_size(ax, image, n_characters)
    if font_size < _SMALLEST_FONT:
        return
    inks = inks_on(image)
    for (row, column), text in texts.items():
        style = {"fontsize": font_size, "color": inks[row, column], "in_layout": False}
        ax.text(column, row, plain_text(text), ha="center", va="center", **style)


def inks_on(image: Any) -> Array:
    """Return for each cell of an image the colour that can be read on it: white or black."""
    colours = image.to_rgba(image.get_array())
    is_dark = (colours[..., :3] @ (0.3, 0.6, 0.1) < 0.48) & (colours[..., 3] > 0)
    return np.where(is_dark, "white", "black")


def points_per_cell(ax: Axes, image: Any) -> tuple[float, float]:
    """Return about how wide and how high a cell of the image will be."""
    n_rows, n_columns = image.get_array().shape
    figure_size = _POINTS_PER_INCH * ax.figure.get_size_inches()
    width, height = figure_size * ax.get_position(original=True).size / (n_columns, n_rows)
    if ax.get_aspect() != "auto":
        width = height = min(width, height)
    return width, height


def _fitting_font_size(ax: Axes, image: Any, n_characters: int) -> float:
    """Return the size, in points, at which so many characters fit in a cell of the image."""
    cell_width, cell_height = points_per_cell(ax, image)
    width_in_ems = 0.3 + 0.62 * n_characters
    return float(min(_LARGEST_FONT, cell_width / width_in_ems, 0.8 * cell_height))
