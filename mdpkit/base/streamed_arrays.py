"""Writing and reading an .npz archive whose arrays are spread over the ranks.

Only the first rank touches the file, so the others need not see it. The arrays pass through it a
piece at a time, and no rank ever holds one whole.
"""

import io
import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from mdpkit.base.arrays import Array
from mdpkit.base.communicator import Communicator

_BYTES_AT_ONCE = 2**22


class Streamed(NamedTuple):
    """An array that comes in pieces, which the first rank gets and the others must wait out."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Iterable[Array]

    @staticmethod
    def of_text(text: str) -> "Streamed":
        """The bytes of a text that all the ranks have."""
        codes = np.frombuffer(text.encode(), np.uint8)
        return Streamed(codes.shape, codes.dtype, [codes])

    @staticmethod
    def joined(own: Array, comm: Communicator) -> "Streamed":
        """The arrays of one rank after another, joined along their first axis."""
        lengths, types = zip(*comm.gather((len(own), own.dtype)), strict=True)
        shape, dtype = (sum(lengths), *own.shape[1:]), np.result_type(*types)
        cuts = _cuts(len(own), shape, dtype)
        return Streamed(
            shape, dtype, comm.in_turn(np.ascontiguousarray(own[cut], dtype) for cut in cuts)
        )

    @staticmethod
    def side_by_side(own: Array, comm: Communicator) -> "Streamed":
        """The tables of one rank after another, which have a few rows, joined along each row."""
        rows = [Streamed.joined(row, comm) for row in own]
        pieces = chain.from_iterable(row.pieces for row in rows)
        return Streamed((len(rows), *rows[0].shape), rows[0].dtype, pieces)


def _cuts(length: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[slice]:
    """Cut `range(length)` into pieces of a handy size, for the first axis of such an array."""
    step = 1 + _BYTES_AT_ONCE // max(1, dtype.itemsize * math.prod(shape[1:]))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def write_archive(
    arrays: Mapping[str, Streamed], out: IO[bytes], comm: Communicator, *, is_compressed: bool
) -> None:
    """Write what `np.savez` would. Only the first rank's `out` is used."""
    compression = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(out if comm.is_first else io.BytesIO(), "w", compression) as archive:
        for name, (shape, dtype, pieces) in arrays.items():
            header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(piece.tobytes())


def text_in(archive: zipfile.ZipFile, name: str) -> bytes:
    """Undo `Streamed.of_text`, on the rank that has the archive."""
    with archive.open(f"{name}.npy") as member:
        return npy.read_array(member).tobytes()


def shape_in(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    """The shape of an array, which is not read."""
    with archive.open(f"{name}.npy") as member:
        shape, _, _ = _read_header(member)
    return shape


def is_in_row_order(archive: zipfile.ZipFile) -> bool:
    """Whether every array is stored one row after another, as `read_own_part` needs."""
    for name in archive.namelist():
        with archive.open(name) as member:
            _, is_transposed, _ = _read_header(member)
        if is_transposed:
            return False
    return True


def _read_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy.read_magic(member)
    return npy.read_array_header_1_0(member)


def read_own_part(
    archive: zipfile.ZipFile | None, name: str, length: int, comm: Communicator, axis: int = 0
) -> Array:
    """Undo `Streamed.joined`, or with `axis=1`, `side_by_side`, given this rank's `length`.

    Only the first rank has the archive.

    Raises:
        ValueError: If the array does not have those lengths in all.
    """
    lengths = comm.gather(length)
    with ExitStack() as on_exit:
        member = header = None
        if archive is not None:
            member = on_exit.enter_context(archive.open(f"{name}.npy"))
            header = _read_header(member)
        shape, is_transposed, dtype = comm.from_first(header) or ((), True, np.dtype(object))
        if is_transposed or dtype.kind not in "iuf" or shape[axis : axis + 1] != (sum(lengths),):
            raise ValueError(f"{name} has the wrong type or shape")
        own = np.empty((*shape[:axis], length, *shape[axis + 1 :]), dtype)
        for row in np.ndindex(shape[:axis]):
            _deal_out(member, lengths, own[row], comm)
    return own


def _deal_out(member: IO[bytes] | None, lengths: list[int], own: Array, comm: Communicator) -> None:
    """Read a run of each of these lengths, and fill each rank's `own` array with its run."""
    for rank, theirs in enumerate(lengths):
        for cut in _cuts(theirs, own.shape, own.dtype):
            n_bytes = (cut.stop - cut.start) * math.prod(own.shape[1:]) * own.itemsize
            content = comm.sent_to(rank, member.read(n_bytes) if member else b"")
            if content is not None:
                own[cut] = np.frombuffer(content, own.dtype).reshape(own[cut].shape)
