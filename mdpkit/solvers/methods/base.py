"""What a method is: a small immutable value, whose generator proposes ever better values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from mdpkit.base.arrays import Array
from mdpkit.model.criterion import CriterionName
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup, Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import pinned

INFINITE_HORIZONS: tuple[CriterionName, ...] = ("discounted", "total", "average")


class GaveUp(Exception):
    """A method cannot go on, for the reason given. The solve fails with that reason."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """One iteration of a method. Only `values` is required, and nothing in it is trusted."""

    values: Array
    """One for each state."""
    policy_rows: Array | None = None
    """The policy that the history shows, if that is not the greedy one."""
    backup: Backup | None = None
    """A backup that the method has made anyway. Its `values` are then the ones to be proved."""
    method: str = ""
    """The name to report, for a method that runs others."""
    follow_up: Method | None = None
    """A method that is ready for the same transitions with other rewards, as a proof may pose."""

    @staticmethod
    def after(backup: Backup, method: str = "") -> Proposal:
        """The iteration that is just this `backup`, made by the `method` of this name."""
        return Proposal(backup.new_values, backup=backup, method=method)

    def backup_by(self, operator: Operator) -> Backup:
        """The backup from which to judge the progress. If there is none, `operator` makes it."""
        return self.backup or operator.backup(pinned(operator, self.values))


@dataclass(frozen=True)
class Method(ABC):
    """A way to search for optimal values. Its fields are its settings.

    A subclass gives a `name` and `propose`. It needs no stopping rule: the caller proves the values
    and stops asking. A generator that can do no better may end, and its last values are then
    refined.
    """

    name: ClassVar[str]
    """What `--method` calls it, and what a result reports."""
    criteria: ClassVar[tuple[CriterionName, ...]] = ("discounted", "total")
    """Those that it solves. `average` needs `propose_relative`."""
    precomputes: ClassVar[bool] = False
    """Whether it is spared the states whose values the graph alone settles."""

    @property
    def needs_whole_model(self) -> bool:
        """Whether it cannot work on one rank's share of a distributed model."""
        return False

    @abstractmethod
    def propose(
        self, operator: Operator, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        """Values that tend to the solution of `V = T V`.

        Args:
            operator: The problem. At discount 1, every policy stops or loses without limit.
            start: The values to begin with, which are read-only.
            options: What is aimed for, should the method want to plan its work.
            monitor: For the time that is left, and for recording decisions.
        """

    def propose_relative(
        self, problem: EndComponentProblem, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        """Relative values `h`, for which `T h - h` tends to the gain in each component.

        Args:
            problem: The end components, whose Bellman operator is `problem.operator`.
            start: The relative values to begin with, which are read-only.
            options: As for `propose`.
            monitor: As for `propose`.
        """
        raise GaveUp(f"{self.name} does not solve the average criterion")


def checked_proposals(proposals: object, method: Method, operator: Operator) -> Iterator[Proposal]:
    """A method's proposals, with a plain message for the usual mistakes in writing one."""
    who = f"the method {method.name}"
    if not isinstance(proposals, Iterator):
        raise TypeError(f"{who} must yield its proposals, not return {type(proposals).__name__}")
    for proposal in proposals:
        if not isinstance(proposal, Proposal):
            raise TypeError(f"{who} must yield Proposal(values), not {type(proposal).__name__}")
        if getattr(proposal.values, "shape", None) != (operator.n_states,):
            raise ValueError(f"{who} must propose an array of {operator.n_states:,} values")
        yield proposal
        del proposal  # Its arrays need not outlive the next factorisation.
