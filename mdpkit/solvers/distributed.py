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

    def __init__(self, local: Solution) -> None:
        self.local = local
        self.method: str = local.method
        self.iterations: int = local.iterations
        self.converged: bool = local.converged
        self.relaxed: bool = local.relaxed
        self.error_bound: float = local.error_bound
        self.initial_value: float | None = local.initial_value
        self.measures: dict[str, float] = local.measures if local.converged else {}
        self.measure_error_bounds = local.measure_error_bounds if local.converged else {}
        self.summary: dict[str, float | None] = local.summary if local.converged else {}
        self.own_states: States = local.states
        self.own_values: Array = local.values
        self.own_errors: Array = local.errors

    def value(self, state: object) -> float:
        """The value of a state, from the rank that owns it.

        Args:
            state: A dict of its variables.
        """
        return self._from_owner(state, lambda: self.local.value(state))

    def action(self, state: object, time: int = 0) -> Name | dict[Name, float] | None:
        """The policy's action, or its probabilities, from the rank that owns the state.

        Args:
            state: A dict of its variables.
            time: Under a horizon, the number of decisions that have gone before.
        """
        return self._from_owner(state, lambda: self.local.action(state, time))

    def choices(self, state: object, time: int = 0) -> dict[str, Any] | None:
        """The values that the action chooses, such as `{"units": 4}`.

        Args:
            state: A dict of its variables.
            time: Under a horizon, the number of decisions that have gone before.
        """
        return self._from_owner(state, lambda: self.local.choices(state, time))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to one file, as `Solution.save` does.

        Args:
            path: Its extension gives the format. The first rank writes it.
        """
        with self.local.mdp.comm.together():
            self.local.save(path)

    def _from_owner(self, state: object, look_up: Callable[[], T]) -> T:
        comm = self.local.mdp.comm
        with comm.together():
            owners = comm.gather(self.own_states.indices_of([state])[0] >= 0)
            owner = owners.index(True) if any(owners) else comm.size - 1  # It raises the error.
            return comm.gather([look_up()] if comm.rank == owner else [])[owner][0]

    def __repr__(self) -> str:
        return repr(self.local).replace("<Solution", "<DistributedSolution", 1)


def own_part(solution: DistributedSolution, mdp: MDP) -> Solution:
    """This rank's part of a solution, for use in a model whose states are divided alike."""
    is_alike = mdp.comm.is_distributed and solution.own_states == mdp.states
    if not mdp.comm.all(is_alike):
        raise input_error(
            "a distributed solution fits only a model with the same states on the same ranks",
            remedy="Save it, and give the file.",
        )
    return solution.local


def solved_together(work: Callable[[], Solution], local: MDP) -> DistributedSolution:
    """Run a solve of a rank's share of a model, and wrap its result, even one that falls short."""
    with local.comm.together():
        try:
            return DistributedSolution(work())
        except ConvergenceError as error:
            error.result = DistributedSolution(error.result)  # type: ignore[assignment]
            raise
