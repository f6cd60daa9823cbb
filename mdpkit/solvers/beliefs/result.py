"""The result of solving a POMDP."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted
from mdpkit.model.criterion import CriterionName, Objective
from mdpkit.model.display import Displayed
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP, Belief
from mdpkit.model.states import Name, choices_of
from mdpkit.solvers.saving import Saveable
from mdpkit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class AlphaVectors:
    """Plans, each with what it earns in rewards from each of the states that it is for.

    Attributes:
        values: A row for each plan and a column for each state. An entry is stored, even if it is
            0, wherever the plan is for that state.
        actions: The index of each plan's first action.
        times: The time at which each begins, which is 0 without a horizon.
        is_open: For each state, whether the choice of a plan can matter there.
    """

    values: Matrix
    actions: Array
    times: Array
    is_open: Array


@dataclass(frozen=True, eq=False, repr=False)
class POMDPSolution(Saveable, Displayed):
    """Proven bounds on the optimal value at the start, and a controller that earns one of them.

    Values are costs if the model's objective is cost.

    Attributes:
        pomdp: The model.
        lower: The optimal value is at least this.
        upper: It is at most this.
        controller: The policy. It earns `initial_value` or better.
        alpha_vectors: The plans from which `action` and `value` answer for a belief.
        observed: The solution with the state in sight.
        iterations: The rounds of search that were made.
        n_beliefs: The beliefs that they visited.
        tolerance: The gap that was asked for, which is relative for a value above 1.
        converged: Whether that was met. If not, this came with a `ConvergenceError`.
    """

    pomdp: POMDP
    lower: float
    upper: float
    controller: Controller
    alpha_vectors: AlphaVectors
    observed: Solution
    iterations: int
    n_beliefs: int
    tolerance: float
    converged: bool

    method = "belief-search"

    @property
    def criterion(self) -> CriterionName:
        """The name of the model's criterion."""
        return self.pomdp.criterion.name

    @property
    def objective(self) -> Objective:
        """Whether the values are rewards or costs."""
        return self.pomdp.objective

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides with which the model was loaded."""
        return self.pomdp.parameters

    @property
    def policy(self) -> Controller:
        """The controller."""
        return self.controller

    @property
    def initial_value(self) -> float:
        """What the controller is proved to earn: `lower` for rewards, and `upper` for costs."""
        return self.upper if self.objective == "cost" else self.lower

    @property
    def error_bound(self) -> float:
        """The gap between the bounds."""
        return self.upper - self.lower

    @property
    def observed_value(self) -> float:
        """The optimal value at the start if the state were always in sight."""
        value = self.observed.mean_over(self.pomdp.initial)
        assert value is not None
        return value

    @property
    def information_cost(self) -> tuple[float, float]:
        """The least and the most that it costs not to see the state."""
        sign, error = self.pomdp.mdp.sign, self.observed.error_bound
        least, most = sorted(sign * (self.observed_value - end) for end in (self.lower, self.upper))
        return max(least - error, 0.0), max(most + error, 0.0)

    def action(self, belief: Belief, time: int = 0) -> Name | None:
        """Give the first action of the best plan for a belief, or None if the process has stopped.

        Acting so at each belief earns at least `initial_value`, as the controller does.

        Args:
            belief: A probability for each state, or a dict of some by name.
            time: Under a horizon, the number of decisions already made.

        Raises:
            SpecError: If the belief mixes states that no history can leave possible together.
        """
        plan, _ = self._best_plan(belief, time)
        return None if plan is None else self.pomdp.actions[self.alpha_vectors.actions[plan]]

    def choices(self, belief: Belief, time: int = 0) -> dict[str, Any] | None:
        """Give the values that `action` chooses, such as `{"door": 1}`.

        Args:
            belief: As for `action`.
            time: As for `action`.
        """
        action = self.action(belief, time)
        return None if action is None else choices_of(action)

    def value(self, belief: Belief, time: int = 0) -> float:
        """Give what the best plan earns from a belief. Far from the start, more may be possible.

        Args:
            belief: As for `action`.
            time: As for `action`.
        """
        return self.pomdp.mdp.sign * self._best_plan(belief, time)[1] + 0.0

    def _best_plan(self, given: Belief, time: int) -> tuple[int | None, float]:
        mdp, plans, belief = self.pomdp.mdp, self.alpha_vectors, self.pomdp.belief(given)
        mdp.check_time(time)
        settled = float(belief @ mdp.terminal_values)
        if not belief[~mdp.terminal].any():
            return None, settled
        is_needed = (belief > 0) & plans.is_open
        covered = np.add.reduceat(is_needed[plans.values.indices] + 0, plans.values.indptr[:-1])
        is_now = plans.times == (time if mdp.horizon else 0)
        fitting = np.flatnonzero(is_now & (covered == np.count_nonzero(is_needed)))
        if not len(fitting):
            examples = mdp.states.examples(np.flatnonzero(is_needed))
            when = f" at time {time}" if mdp.horizon else ""
            hint = "Check that `time` is the number of decisions made. " if mdp.horizon else ""
            raise input_error(
                f"no history leads{when} to a belief in all of these states: {examples}",
                remedy=f"{hint}To plan for such a belief, make it the model's `initial`.",
            )
        values = (plans.values @ belief)[fitting]
        return int(fitting[values.argmax()]), settled + float(values.max())

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A row for each edge of the controller, and for each node that has none."""
        own, labels = self.controller, self.pomdp.observations.labels
        rows = (
            {"node": node, "action": own.action(node)}
            | {"observation": None if edge is None else labels[own.edge_observations[edge]]}
            | {"next_node": None if edge is None else int(own.edge_targets[edge])}
            for node in range(len(own))
            for edge in range(*own.offsets[node : node + 2]) or [None]
        )
        return islice(rows, most)

    def __repr__(self) -> str:
        facts = [counted(self.pomdp.n_states, "state"), str(self.pomdp.criterion)]
        facts += [f"lower={self.lower:.10g}", f"upper={self.upper:.10g}"]
        facts.append(counted(len(self.controller), "node"))
        if not self.converged:
            facts.append("NOT CONVERGED")
        return f"<POMDPSolution: {', '.join(facts)}>"
