"""Features that the user has worked out, and supplies as a function or as a matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted, listing, quote, shorten
from mdpkit.learners.features.basis import LazyNames
from mdpkit.learners.features.kinds import KINDS, Kind
from mdpkit.learners.features.notation import parse_kind

FeaturesLike = str | Kind | Callable[[Any], Any] | Any
"""A name, a kind with its settings, a function of the state, or a matrix with a row for each."""

_REAL_KINDS = "biuf"


def as_kind(given: FeaturesLike, other_names: Sequence[str] = ()) -> Kind | None:
    """Return the kind that is asked for, or None for a function or a matrix."""
    if isinstance(given, str):
        return parse_kind(given, other_names)
    if isinstance(given, type) and issubclass(given, Kind):
        return given()
    return given if isinstance(given, Kind) else None


def vector_of(result: Any, size: int | None, where: Callable[[], str]) -> Array:
    """Return what a function gave as a new vector, which must have this size if that is known.

    `where` describes the function's argument, for a message.
    """
    vector = _real_array(result.toarray() if hasattr(result, "toarray") else result)
    if vector is None or not vector.size:
        message = f"the function of features must give numbers, not {shorten(repr(result))}"
        raise input_error(message, witness=where())
    if size is not None and vector.size != size:
        message = f"the function gave {counted(vector.size, 'feature')}, having first given {size}"
        raise input_error(message, witness=where())
    return vector.ravel()


def matrix_of(given: Any, height: int, noun: str) -> tuple[Matrix, Sequence[str]]:
    """Return a canonical copy of a matrix that must have a row for each `noun`, and its names."""
    from scipy.sparse import csr_array, issparse

    table = given if issparse(given) and given.dtype.kind in _REAL_KINDS else _real_array(given)
    if table is None or not table.ndim:
        is_table = hasattr(given, "shape") or isinstance(given, list | tuple)
        remedy = f"Give one of {listing(KINDS)}, a function, or a matrix of numbers."
        if isinstance(given, list | tuple) and any(isinstance(item, str) for item in given):
            remedy = "Write expressions under [features] in the spec, and give that list's name."
        if is_table:
            raise input_error("a matrix of features must hold only numbers", remedy=remedy)
        raise input_error(f"{quote(given)} does not describe any features", remedy=remedy)
    if table.ndim > 2 or table.shape[0] != height or 0 in table.shape:
        is_turned = table.ndim == 2 and table.shape[1] == height
        raise input_error(
            f"the matrix of features has shape {table.shape}, for {counted(height, noun)}",
            remedy=f"It needs a row for each {noun}, and a column for each feature."
            + " Transpose it." * is_turned,
        )
    matrix = csr_array(table.reshape((height, -1)), dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    columns = getattr(given, "columns", None)
    return matrix, numbered(matrix.shape[1]) if columns is None else tuple(map(str, columns))


def numbered(size: int) -> Sequence[str]:
    """Return names for features that came without any."""
    return LazyNames(size, "feature {}".format)


def function_description(function: Callable[[Any], Any], size: int) -> str:
    """Return the text that stands for a function's features in output."""
    name = getattr(function, "__name__", "")
    return f"{name if name.isidentifier() else 'a function'} ({counted(size, 'feature')})"


def check_finite(matrix: Matrix, names: Sequence[str], where: Callable[[int], str]) -> None:
    """Raise `SpecError` if an entry is NaN or infinite. `where` describes a row."""
    is_finite = np.isfinite(matrix.data)
    if not is_finite.all():
        entry = int(np.argmin(is_finite))
        row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        finding = f"{names[matrix.indices[entry]]} is {matrix.data[entry]}"
        raise input_error(f"features must be finite, but {finding}", witness=where(row))


def _real_array(given: Any) -> Array | None:
    """A new array of floats, or None if there is anything but real numbers."""
    try:
        array = np.asarray(given)
        is_mixed = array.dtype == object and not any(
            item is None or isinstance(item, str) for item in array.flat
        )
        return array.astype(float) if is_mixed or array.dtype.kind in _REAL_KINDS else None
    except (TypeError, ValueError):
        return None
