"""How kernels are compiled, and how arrays are handed to them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from mdpkit.arrays import Array, Matrix

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use. Sums may be reordered and fused, which the bounds on rounding allow for."""
    options = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(F, numba.njit(**options)(function))


def reading(array: Array) -> Array:
    """A read-only view, so that one compiled version serves all inputs.

    Integers become unsigned, which spares the test for a negative index at every access.
    """
    view = np.ascontiguousarray(array).view(array.dtype.str.replace("i", "u"))
    view.flags.writeable = False
    return view


def parts(matrix: Matrix) -> tuple[Array, Array, Array]:
    return reading(matrix.indptr), reading(matrix.indices), reading(matrix.data)
