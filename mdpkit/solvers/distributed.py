"""The result of a distributed `solve` or `evaluate`, as each rank has it."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name, States
from mdpkit.solvers.solution import ConvergenceError, Solution

T = TypeVar("T")


class DistributedSolution:
    """The figures of the whole solve, and the values of this rank's states.

    Any rank may read an attribute by itself. The methods are collective: every rank must call them,
    with the same arguments, and all get the answer.

    Attributes:
        method: As for a `Solution`, and the same on every rank. So are the next eight.
        iterations: How many the method made.
        converged: Whether the tolerance was met. If not, this came with a `ConvergenceError`.
        relaxed: Whether rounding allowed it to be met only relative to the largest value.
        error_bound: A proven bound on the error of any value, on any rank.
        initial_value: The expected value at the start, or None without `initial`.
        measures: Each measure's expectation from the start. There are none unless it `converged`.
        measure_error_bounds: A proven bound on the error of each.
        summary: The figures of `[summary]`.
        own_states: This rank's states.
        own_values: Their values.
        own_errors: A proven bound on the error of each of those.
    """

    def __init__(self, share: Solution) -> None:
        self.share = share
        self.method: str = share.method
        self.iterations: int = share.iterations
        self.converged: bool = share.converged
        self.relaxed: bool = share.relaxed
        self.error_bound: float = share.error_bound
        self.initial_value: float | None = share.initial_value
        self.measures: dict[str, float] = share.measures if share.converged else {}
        self.measure_error_bounds = share.measure_error_bounds if share.converged else {}
        self.summary: dict[str, float | None] = share.summary if share.converged else {}
        self.own_states: States = share.states
        self.own_values: Array = share.values
        self.own_errors: Array = share.errors

    def value(self, state: object) -> float:
        """The value of a state, from the rank that owns it.

        Args:
            state: A dict of its variables.
        """
        return self._from_owner(state, lambda: self.share.value(state))

    def action(self, state: object, time: int = 0) -> Name | dict[Name, float] | None:
        """The policy's action, or its probabilities, from the rank that owns the state.

        Args:
            state: A dict of its variables.
            time: Under a horizon, the number of decisions that have gone before.
        """
        return self._from_owner(state, lambda: self.share.action(state, time))

    def choices(self, state: object, time: int = 0) -> dict[str, Any] | None:
        """The values that the action chooses, such as `{"units": 4}`.

        Args:
            state: A dict of its variables.
            time: Under a horizon, the number of decisions that have gone before.
        """
        return self._from_owner(state, lambda: self.share.choices(state, time))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to one file, as `Solution.save` does.

        Args:
            path: Its extension gives the format. The first rank writes it.
        """
        with self.share.mdp.comm.together():
            self.share.save(path)

    def _from_owner(self, state: object, look_up: Callable[[], T]) -> T:
        comm = self.share.mdp.comm
        with comm.together():
            owners = comm.gather(self.own_states.indices_of([state])[0] >= 0)
            owner = owners.index(True) if any(owners) else comm.size - 1  # It raises the error.
            return comm.gather([look_up()] if comm.rank == owner else [])[owner][0]

    def __repr__(self) -> str:
        return repr(self.share).replace("<Solution", "<DistributedSolution", 1)


def own_part(solution: DistributedSolution, mdp: MDP) -> Solution:
    """This rank's part of a solution, for use in a model whose states are divided alike."""
    is_alike = mdp.comm.is_distributed and solution.own_states == mdp.states
    if not mdp.comm.all(is_alike):
        raise input_error(
            "a distributed solution fits only a model with the same states on the same ranks",
            remedy="Save it, and give the file.",
        )
    return solution.share


def solved_together(work: Callable[[], Solution], share: MDP) -> DistributedSolution:
    """Run a solve of a rank's share of a model, and wrap its result, even one that falls short."""
    with share.comm.together():
        try:
            return DistributedSolution(work())
        except ConvergenceError as error:
            error.result = DistributedSolution(error.result)  # type: ignore[assignment]
            raise
