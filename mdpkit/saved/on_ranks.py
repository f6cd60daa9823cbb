"""Opening the file of a policy on the ranks of a distributed model.

Only the first rank touches the file. It passes a compact one on in equal runs of states, so that no
rank holds it whole. Any other kind it must read whole, and the others then begin with no rows.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.archives import POLICY_HEADER, refusing_damage, sizes_in
from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import SpecError
from mdpkit.base.guard import note_input
from mdpkit.base.limits import Limits
from mdpkit.base.shares import own_range
from mdpkit.base.source import Source, locating
from mdpkit.base.streamed_arrays import is_in_row_order, read_own_part, shape_in, text_in
from mdpkit.model.hidden.controller import Controller
from mdpkit.saved.compact import FORMAT_VERSION, policy_of_arrays
from mdpkit.saved.flat_rows import Expected
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.reading import opened
from mdpkit.saved.rows import Rows


class _Outline(NamedTuple):
    """What all the ranks must know of a compact file before they get their runs."""

    header: dict[str, Any]
    n_states: int
    has_draws: bool


@contextmanager
def opened_on_ranks(
    path: Path, limits: Limits, encoding: str | None, expected: Expected, comm: Communicator
) -> Iterator[Rows | SavedPolicy | Controller]:
    """Do as `opened`, but yield only a part on each rank. It need not be of the rank's states."""
    with comm.together(), ExitStack() as on_exit:
        archive = outline = None
        if comm.is_first and path.suffix.lower() == ".npz":
            # If anything is wrong with the file, `opened` says what.
            with suppress(SpecError), refusing_damage("policy"):
                archive = on_exit.enter_context(zipfile.ZipFile(path))
                outline = _outline(archive, limits, comm.size)
        outline = comm.from_first(outline)
        if outline is None and comm.is_first:
            yield on_exit.enter_context(opened(path, limits, encoding, expected))
            return
        with locating(Source(str(path), "", "json")):
            if outline is None:
                yield Rows([], Coded([], np.zeros(0, np.int32)), horizon=None)
            else:
                yield _own_run(archive, outline, limits, comm)


def _outline(archive: zipfile.ZipFile, limits: Limits, n_ranks: int) -> _Outline | None:
    """The outline of a policy that can be cut into runs, and None for any other archive."""
    sizes = sizes_in(archive)
    if sum(sizes.values()) > limits.max_file_size * n_ranks or not is_in_row_order(archive):
        return None
    header, n_states = (
        json.loads(text_in(archive, POLICY_HEADER)),
        shape_in(archive, "decisions")[0],
    )
    is_divisible = "variables" in header and n_states >= n_ranks
    if header["format_version"] != FORMAT_VERSION or not is_divisible:
        return None
    return _Outline(header, n_states, "draw_sizes" in sizes)


def _own_run(
    archive: zipfile.ZipFile | None, outline: _Outline, limits: Limits, comm: Communicator
) -> SavedPolicy:
    """This rank's run of the file's states, as a policy of its own."""
    if archive is not None and archive.fp is not None:
        note_input(archive.fp)
    n_own = len(own_range(outline.n_states, comm))
    limits.check_states(n_own)
    with refusing_damage("policy"):
        codes = read_own_part(archive, "decisions", n_own, comm)
        steps = read_own_part(archive, "state_steps", n_own, comm, axis=1)
        arrays = {"decisions": codes, "state_steps": _from_the_origin(steps, comm)}
        if outline.has_draws:
            n_draws = int(np.count_nonzero(codes == len(outline.header["actions"]) + 1))
            sizes = arrays["draw_sizes"] = read_own_part(archive, "draw_sizes", n_draws, comm)
            for name in ("draw_actions", "draw_probabilities"):
                arrays[name] = read_own_part(archive, name, int(sizes.sum()), comm)
        return policy_of_arrays(outline.header, arrays, limits)


def _from_the_origin(steps: Array, comm: Communicator) -> Array:
    """A run's steps, with those of all the earlier runs added to its first."""
    steps = steps.astype(np.int64, casting="safe")
    for earlier in comm.gather(steps.sum(axis=1))[: comm.rank]:
        steps[:, 0] += earlier
    return steps
