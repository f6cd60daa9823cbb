"""Saving the values of a solve now and then, so that it can resume after its process is killed.

A checkpoint is an .npz archive that lists the states of the whole model in order, so any number of
ranks can read it. It is known by a digest of the model and of any policy, and no other solve uses
or replaces it.

Without a horizon the saved values are only a guess, and the proof does not depend on them. Under a
horizon they are those of a later time, which are saved with their error and the schedule so far.
"""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.base.archives import refusing_damage
from mdpkit.base.arrays import Array
from mdpkit.base.blocks import BlockMatrix, stored_part
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.output import replacing
from mdpkit.base.streamed_arrays import Streamed, read_own_part, text_in, write_archive
from mdpkit.base.tuning import Tuning
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import TimeVaryingMDP

FORMAT_VERSION = 1
"""The version of the layout and of the digest. Every later release must be able to resume it."""

_HEADER = "mdpkit_checkpoint"
_WORK_PER_SAVE = 20
"""A solve works at least this many times as long between two saves as the last one took."""
_SHARE_AT_RISK = 0.25
_MOST_SECONDS_AT_RISK = 60.0
"""Otherwise it saves once that share of its time so far is unsaved, or this many seconds."""


@dataclass(eq=False)
class Saved:
    """How far a solve has come, for one rank's states.

    Attributes:
        values: In rewards. Under `average` they are relative values.
        time: Under a horizon, the time of the values.
        errors: Under a horizon, a proven bound on their errors: one for all, or one for each.
        tolerance: Under a horizon, that by which ties have been told.
        schedule: The ranks of the actions from that time on, unless a policy is being evaluated.
    """

    values: Array
    time: int = 0
    errors: float | Array = 0.0
    tolerance: float = 0.0
    schedule: Array | None = None

    @property
    def is_by_state(self) -> bool:
        """Whether each value has an error of its own."""
        return isinstance(self.errors, np.ndarray)

    def move_schedule_to(self, schedule: Array) -> None:
        """Fill in any times that have been planned, and free their memory here."""
        if self.schedule is not None:
            schedule[self.time :], self.schedule = self.schedule, None


class Checkpoint:
    """The file of one solve or evaluation. Every method is collective."""

    def __init__(self, path: Path, mdp: MDP, policy: Policy | None, tuning: Tuning) -> None:
        """Read the file if there is one. Raises `SpecError` if it is not this solve's own."""
        self.path = path
        self._mdp, self._comm = mdp, mdp.comm
        self._digest = _digest(mdp, policy)
        self._saved = self._read() if self._comm.from_first(os.path.lexists(path)) else None
        self.is_resumed = self._saved is not None
        self._least_seconds = tuning.least_checkpoint_seconds
        self._started = time.monotonic()
        self._due_at = self._started + self._least_seconds

    def take(self) -> Saved | None:
        """What the file held. It is given only once, so that it takes no memory afterwards."""
        saved, self._saved = self._saved, None
        return saved

    def is_due(self) -> bool:
        """Whether it is time to save again."""
        return self._comm.from_first(time.monotonic() >= self._due_at)

    def save(self, saved: Saved) -> None:
        """Replace the file, which is whole at every moment."""
        began, comm = time.monotonic(), self._comm
        header = {"format_version": FORMAT_VERSION, "digest": self._digest}
        arrays = {"values": Streamed.joined(saved.values, comm)}
        if saved.schedule is not None:
            arrays["schedule"] = Streamed.joined(saved.schedule.T, comm)
        figures: dict[str, object] = {"time": saved.time, "tolerance": saved.tolerance}
        if saved.is_by_state:
            arrays["errors"] = Streamed.joined(np.asarray(saved.errors), comm)
        else:
            figures["errors"] = saved.errors
        facts = header | {"figures": figures, "arrays": list(arrays)}
        arrays[_HEADER] = Streamed.of_text(json.dumps(facts))
        with replacing(comm.target(self.path)) as file:
            write_archive(arrays, file.buffer, comm, is_compressed=False)
        now = time.monotonic()
        at_risk = min(_SHARE_AT_RISK * (now - self._started), _MOST_SECONDS_AT_RISK)
        self._due_at = now + max(self._least_seconds, at_risk, _WORK_PER_SAVE * (now - began))

    def _read(self) -> Saved:
        comm, n_states = self._comm, self._mdp.n_states
        try:
            with comm.together(), refusing_damage("checkpoint"), ExitStack() as on_exit:
                archive = facts = None
                if comm.is_first:
                    archive = on_exit.enter_context(zipfile.ZipFile(self.path))
                    facts = self._facts_in(archive)
                facts = comm.from_first(facts) or {}
                own = {
                    name: read_own_part(archive, name, n_states, comm) for name in facts["arrays"]
                }
                if "schedule" in own:
                    own["schedule"] = own["schedule"].T
                return Saved(**(facts["figures"] | own))
        except SpecError as error:
            raise input_error(
                f"cannot resume from {self.path}: {error.problems[0].message}",
                remedy="It is left as it was. Remove it, or give the checkpoint another name.",
            ) from None

    def _facts_in(self, archive: zipfile.ZipFile) -> dict[str, Any]:
        if f"{_HEADER}.npy" not in archive.namelist():
            raise input_error("it is not a checkpoint")
        facts: dict[str, Any] = json.loads(text_in(archive, _HEADER))
        if facts["format_version"] != FORMAT_VERSION:
            raise input_error("it has a newer format than this mdpkit reads")
        if facts["digest"] != self._digest:
            raise input_error("it is the checkpoint of another model, criterion or policy")
        return facts


def _digest(mdp: MDP, policy: Policy | None) -> str:
    """A hash of all that the values depend on, which is the same for any number of ranks."""
    comm = mdp.comm
    facts = [mdp.spec_content, repr(mdp.criterion), mdp.n_all_states, comm.sum(mdp.n_pairs)]
    digest = hashlib.sha256(json.dumps(facts, default=repr).encode())
    arrays = [] if mdp.spec_content else [_arrays_of_model(mdp)]
    arrays += [] if policy is None else [_arrays_of_policy(policy)]
    for group in arrays:
        for array in group:
            for piece in Streamed.joined(array, comm).pieces:
                digest.update(piece.tobytes())
    return comm.from_first(digest.hexdigest())


def _arrays_of_model(mdp: MDP) -> Iterator[Array]:
    yield from (mdp.terminal_values, mdp.horizon_values)
    times = [0]
    if isinstance(mdp, TimeVaryingMDP):
        times = mdp.periods.first_times
        yield mdp.periods.of_time
    for model in map(mdp.at_time, times):
        yield from (model.state_offsets, model.pair_actions, model.rewards)
        for factor in model.factors:
            stored = stored_part(factor)
            yield from (stored.indptr, stored.indices, stored.data)
            if isinstance(factor, BlockMatrix):
                yield factor.layout.links


def _arrays_of_policy(policy: Policy) -> Iterator[Array]:
    if policy.ranks is not None:
        yield policy.ranks.T
    else:
        yield from map(policy.weights_at, range(policy.n_times))
