"""Arrays as short text: the bytes of the smallest type that will do, compressed, in base64.

`assets/data.js` undoes this. Unlike JSON's numbers, the bytes can be infinite or NaN.
"""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array

_INTEGER_TYPES = (np.int8, np.int16, np.int32)
_SINGLE_RANGE = 1e-36, 1e6
"""Within these sizes, single precision keeps the six digits and the whole part that are shown."""


@dataclass(frozen=True)
class Exact:
    """An array that keeps its double precision."""

    array: Array


def packed(data: Any) -> Any:
    """The same nested dicts and lists, with each array replaced by a dict that JSON can hold."""
    if isinstance(data, dict):
        return {key: packed(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(packed, data))
    if isinstance(data, Exact):
        return _as_text(data.array.astype(np.float64))
    if isinstance(data, np.ndarray):
        return _as_text(data.astype(_smallest_type(data)))
    return data


def _smallest_type(array: Array) -> type[np.number[Any]]:
    sizes = np.abs(array[np.isfinite(array) & (array != 0)].astype(float))
    largest = sizes.max(initial=0)
    if array.dtype.kind != "f":
        return next(kind for kind in _INTEGER_TYPES if largest <= np.iinfo(kind).max)
    low, high = _SINGLE_RANGE
    return np.float32 if low <= sizes.min(initial=1) and largest < high else np.float64


def _as_text(array: Array) -> dict[str, str]:
    little_endian = array.astype(array.dtype.newbyteorder("<"))
    compressed = zlib.compress(little_endian.tobytes(), level=3)
    return {"dtype": array.dtype.name, "bytes": base64.b64encode(compressed).decode("ascii")}
