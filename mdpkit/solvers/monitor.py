"""Keeping the time, the count of iterations and the record of a solve.

A monitor can stop a solve. Apart from that, nothing that it holds changes what the solve does.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.base.clock import whole_limit
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.log import log
from mdpkit.base.text import counted
from mdpkit.solvers.checkpoints import Checkpoint, Saved
from mdpkit.solvers.transforms.base import Transform

Choice = Literal[
    "policy-iteration",
    "modified-policy-iteration",
    "gauss-seidel",
    "components",
    "look-ahead",
    "precomputation",
    "product",
    "refinement",
    "decimals",
    "checkpoint",
]


@dataclass(frozen=True)
class Progress:
    """What a `progress` callback gets after an iteration."""

    iteration: int
    error_bound: float
    """What could be proved if the solve stopped here. It is infinite while nothing can."""
    seconds: float


@dataclass(frozen=True)
class Decision:
    """A choice that a solve made as it went."""

    choice: Choice
    explanation: str
    """What was chosen and why, as `--verbose` prints it."""


class Snapshot(NamedTuple):
    """The values and the policy after one iteration, in the terms of the whole problem."""

    values: Array
    policy_rows: Array
    error_bound: float


@dataclass
class Record:
    """What has happened so far. All the monitors of one solve write to the same record."""

    iterations: int = 0
    method: str | None = None
    """The method that made the last iteration."""
    history: list[Snapshot] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    progress_shown_at: float = -math.inf


@dataclass(frozen=True, eq=False)
class Monitor:
    """The limits on one solve, and those who watch it."""

    max_iterations: int | None = None
    time_limit: float | None = None
    progress: Callable[[Progress], object] | None = None
    progress_interval: float = 0.0
    keeps_history: bool = False
    record: Record = field(default_factory=Record)
    started: float = field(default_factory=time.monotonic)
    transforms: tuple[Transform, ...] = ()
    """What leads from the problem being solved back to the user's, innermost first."""
    is_aside: bool = False
    comm: Communicator = ALONE
    """The ranks, whose clocks differ, but which must all stop at the same point."""
    checkpoint: Checkpoint | None = None

    def aside(self) -> Monitor:
        """A monitor for work on the side, which shares only the clock."""
        return Monitor(None, self.time_limit, started=self.started, is_aside=True, comm=self.comm)

    def through(self, transform: Transform) -> Monitor:
        """The monitor for a reduced problem. What it records is lifted back to this one."""
        return replace(self, transforms=(transform, *self.transforms))

    def decide(self, choice: Choice, explanation: str) -> None:
        """Put a choice on the record, and in the log."""
        self.record.decisions.append(Decision(choice, explanation))
        log.log(logging.DEBUG if self.is_aside else logging.INFO, explanation)

    def iterations_at_once(self, most: int) -> int:
        """How many iterations may go by, up to `most`, before someone must be told of one."""
        if self.keeps_history or (self.progress is not None and not self.progress_interval):
            return 1
        if self.max_iterations is not None:
            most = min(most, self.max_iterations - self.record.iterations)
        return max(1, most)

    def count(
        self,
        method: str,
        values: Array,
        policy_rows: Array,
        error_bound: Callable[[], float],
        iterations: int = 1,
    ) -> None:
        """Count an iteration. Its bound costs a backup, and is asked for only if someone looks."""
        record, seconds = self.record, time.monotonic() - self.started
        record.iterations += iterations
        record.method = method
        is_due = seconds >= record.progress_shown_at + self.progress_interval
        is_shown = self.comm.any(is_due and self.progress is not None)
        if not (is_shown or self.keeps_history):
            return
        values, bound = self._lifted(values, error_bound())
        if self.keeps_history:
            for transform in self.transforms:
                policy_rows = transform.lift_policy(policy_rows)
            record.history.append(Snapshot(values.copy(), policy_rows.copy(), bound))
        if is_shown and self.progress is not None:
            record.progress_shown_at = seconds
            self.progress(Progress(record.iterations, bound, seconds))

    def keep(self, current_values: Callable[[], Array]) -> None:
        """Save the values to any checkpoint, if that is due or a limit has been reached."""
        if self.checkpoint is not None and (self.checkpoint.is_due() or self.why_stop()):
            values = current_values()
            for transform in self.transforms:
                values = transform.lift_values(values)
            self.checkpoint.save(Saved(values))

    def _lifted(self, values: Array, error_bound: float) -> tuple[Array, float]:
        for transform in self.transforms:
            error_bound = max_abs(transform.lift_errors(np.full(len(values), error_bound), values))
            values = transform.lift_values(values)
        return values, error_bound

    @property
    def deadline(self) -> float:
        """When the time is up, by `time.monotonic`."""
        return math.inf if self.time_limit is None else self.started + self.time_limit

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def out_of_time(self) -> str | None:
        """The failure to report if the time is up, or else None."""
        if self.time_limit is None or self.comm.all(self.seconds_left > 0):
            return None
        return f"the time limit of {whole_limit(self.time_limit):g} s was reached"

    def why_stop(self) -> str | None:
        """The failure to report if a limit has been reached, or else None."""
        if self.max_iterations is not None and self.record.iterations >= self.max_iterations:
            return f"the limit of {counted(self.max_iterations, 'iteration')} was reached"
        return self.out_of_time()
