"""Why a policy does what it does in one state: each action's Q value, and where it leads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.display import Displayed
from mdpkit.model.factors import rows_of_product
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name, State
from mdpkit.model.time_varying import rows_at
from mdpkit.solvers.solution import Solution

MOST_SUCCESSORS = 20


class Successor(NamedTuple):
    """A state that can come next, with its value then. Under `average` that is its bias."""

    position: int
    state: State
    probability: float
    value: float


@dataclass(frozen=True)
class Alternative:
    """One action of a state.

    Attributes:
        index: Its position in `mdp.actions`.
        action: Its name.
        q: The value of taking it now and following the policy afterwards. It is None if that has no
            limit, or if under `average` the action changes the gain.
        gap: How much worse that is than the best Q value. It is 0 for a tie.
        payoff: Its expected reward or cost in this step. In continuous time, only what is paid at
            the decision itself.
        successors: The likeliest next states, at most 20 of them.
        n_successors: How many there are in all.
    """

    index: int
    action: Name
    q: float | None
    gap: float
    payoff: float
    successors: tuple[Successor, ...]
    n_successors: int


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Displayed):
    """The result of `explain` for one state.

    Attributes:
        solution: What is explained.
        index: The state's position in `mdp.states`.
        time: Under a horizon, the number of decisions already made.
        value: The state's value then.
        error_bound: A proven bound on the error of that value.
        alternatives: The available actions: those that the policy takes, and then the best.
    """

    solution: Solution
    index: int
    time: int | None
    value: float
    error_bound: float
    alternatives: tuple[Alternative, ...]

    @property
    def mdp(self) -> MDP:
        """The model."""
        return self.solution.mdp

    @property
    def state(self) -> State:
        """The state."""
        return self.mdp.states[self.index]

    @property
    def action(self) -> Name | dict[Name, float] | None:
        """What the policy does, as `Solution.action` gives it."""
        return self.solution.policy.action_at(self.index, self.time or 0)

    @property
    def q(self) -> dict[Name, float]:
        """The Q value of each action that has one."""
        return {each.action: each.q for each in self.alternatives if each.q is not None}

    @property
    def gap(self) -> float | None:
        """By how much the next best action is worse than the best. None if there is no other."""
        gaps = sorted(each.gap for each in self.alternatives)
        return gaps[1] if len(gaps) > 1 else None

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A row for each action."""
        for each in self.alternatives[:most]:
            yield {
                "action": each.action,
                "q": each.q,
                "gap": each.gap,
                self.mdp.objective: each.payoff,
            }

    def __repr__(self) -> str:
        gap = "" if self.gap is None else f", gap={self.gap:.6g}"
        return f"<Reasons: {self.mdp.states.label(self.index)}: {self.action!r}{gap}>"


def reasons_in(solution: Solution, index: int, time: int | None) -> Reasons:
    """Explain the state with this index. Under a horizon, `time` is by default its own, or 0."""
    mdp = solution.mdp
    now, ahead, ahead_values = solution, solution, solution.next_values
    if mdp.horizon is None:
        time = None
    else:
        own_times = solution.at_own_times().times
        if time is None:
            time = 0 if own_times is None else min(int(own_times[index]), mdp.horizon - 1)
        times = np.full(mdp.n_states, time)
        now, ahead = solution.at_times(times), solution.at_times(times + 1)
        ahead_values = ahead.values
    rows = slice(*mdp.state_offsets[index : index + 2])
    taken = mdp.pair_actions[rows][now.policy.weights_at()[rows] > 0]
    alternatives = sorted(
        _alternatives(now, index, time or 0, ahead_values),
        key=lambda each: (each.index not in taken, each.gap),
    )
    value, error = float(now.values[index]), float(now.errors[index])
    return Reasons(solution, index, time, value, error, tuple(alternatives))


def _alternatives(now: Solution, index: int, time: int, ahead: Array) -> Iterator[Alternative]:
    mdp, model = now.mdp, now.mdp.at_time(time)
    rows = np.arange(*model.state_offsets[index : index + 2])
    if not len(rows):
        return
    whole_rows = rows_at(mdp, time)[rows]
    known = now.q(mdp.states[index]) if mdp.has_actions else {mdp.actions[0]: now.values[index]}
    q = mdp.sign * now.q_values[whole_rows]
    with np.errstate(invalid="ignore"):
        gaps = np.where((q == q.max()) | now.tied[whole_rows], 0.0, q.max() - q)
    if now.is_optimal and now.policy.ranks is not None and not mdp.question.constraints:
        gaps[whole_rows == now.policy.pairs()[index]] = 0.0
    for row, gap in zip(rows.tolist(), gaps.tolist(), strict=True):
        targets = rows_of_product(model.factors, np.array([row]))
        likeliest = np.lexsort((targets.indices, -targets.data))[:MOST_SUCCESSORS]
        states = targets.indices[likeliest]
        columns = states.tolist(), mdp.states.at(states), targets.data[likeliest].tolist()
        successors = tuple(map(Successor, *columns, ahead[states].tolist()))
        action = int(model.pair_actions[row])
        name, payoff = mdp.actions[action], mdp.sign * float(model.rewards[row]) + 0.0
        own_q = known.get(name, math.nan)
        own = None if math.isnan(own_q) else float(own_q)
        yield Alternative(action, name, own, gap, payoff, successors, targets.nnz)
