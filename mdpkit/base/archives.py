"""Opening numpy's .npz archive, which holds a model or a policy. A pickle in one is refused."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any

import numpy as np

from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import quote

MODEL_HEADER = "mdpkit"
"""The array by which a model that mdpkit wrote is known."""
POLICY_HEADER = "mdpkit_policy"
"""The array by which a saved policy is known."""

_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,  # An array's header is read as Python text.
    SyntaxError,
    RuntimeError,  # zipfile takes a flipped bit for a password.
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
    OSError,
)


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Turn what a damaged archive raises into a `SpecError`. `kind` is what it should hold."""
    try:
        yield
    except SpecError:  # It is a ValueError too, but says better what is wrong.
        raise
    except _SIGNS_OF_DAMAGE as error:
        message = f"this is not an .npz file of a {kind}, or it is damaged: {error}"
        raise input_error(message) from None


def is_archive_of_arrays(content: bytes) -> bool:
    """Whether these are the bytes of an .npz file. A workbook is a zip archive too, of XML."""
    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except _SIGNS_OF_DAMAGE:
        return False
    return any(name.endswith(".npy") for name in names)


def unpacked_sizes(content: bytes) -> dict[str, int]:
    """Return the bytes of each array. Check them before `unpack`: a small file can hold much."""
    return sizes_in(zipfile.ZipFile(io.BytesIO(content)))


def sizes_in(archive: zipfile.ZipFile) -> dict[str, int]:
    """Return the `unpacked_sizes` of an archive that is open."""
    sizes: dict[str, int] = {}
    for member in archive.infolist():
        # zipfile holds only these two kinds to the size that they state.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{quote(member.filename)} is not packed as numpy packs it")
        name = member.filename.removesuffix(".npy")
        sizes[name] = sizes.get(name, 0) + member.file_size
    return sizes


def unpack(content: bytes) -> dict[str, Any]:
    """Return the arrays by name."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
    except MemoryError:
        raise ValueError("an array states a size that does not fit in memory") from None
    for name, member in arrays.items():
        if not isinstance(member, np.ndarray):  # numpy gives any other member as bytes.
            raise ValueError(f"{quote(name)} is not an array")
    return arrays
