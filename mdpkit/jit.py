"""Compiling loops with numba, which is imported only when the first one is asked for."""

from collections.abc import Callable
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import numpy as np

from mdpkit.arrays import Array, Matrix

F = TypeVar("F", bound=Callable[..., Any])


@cache
def has_numba() -> bool:
    return find_spec("numba") is not None


@cache
def _compiled(function: Callable[..., Any]) -> Any:
    import numba

    options = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return numba.njit(**options)(function)


def kernel(function: F) -> F:
    """Compile at the first call. Products and sums may be fused, which the bounds on rounding allow for."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return (_compiled(function) if has_numba() else function)(*arguments)

    return cast(F, call)


def reading(array: Array) -> Array:
    """A read-only view, so that one compiled version serves all inputs.

    Integers become unsigned, which spares the test for a negative index at every access.
    """
    view = np.ascontiguousarray(array).view(array.dtype.str.replace("i", "u"))
    view.flags.writeable = False
    return view


def parts(matrix: Matrix) -> tuple[Array, Array, Array]:
    return reading(matrix.indptr), reading(matrix.indices), reading(matrix.data)
