"""A deterministic policy's occupancy and totals. They steer the search, and prove nothing."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.criterion import Total
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.constrained.visits import DiscountedVisits
from mdpkit.solvers.constrained.weighted import Furthest, amounts_of
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.linear.occupancy import occupancy_measure
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.operators.sparse import as_matrix


@dataclass(frozen=True, eq=False)
class Column:
    """A deterministic policy with its totals.

    Attributes:
        ranks: Its actions by time and state, as in a `Policy`.
        totals: The objective as a reward, and then each measure.
        loop: Without a discount, a policy may gain for ever by going round a loop. The column is
            then a *ray*: these are the loop's shares of the time, and the totals are per step.
    """

    ranks: Array
    totals: Array
    loop: Array | None = None


class Columns:
    """Makes the columns of one model. It keeps only the latest occupancies, which can be large."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self._operator = operator_of(mdp.at_time(0))
        self._known: dict[bytes, Column] = {}
        self._discounted = DiscountedVisits(self._operator, mdp.start)
        self._followed = lru_cache(2 * len(mdp.question.constraints) + 4)(self._follow)

    def __len__(self) -> int:
        return len(self._known)

    def of(self, ranks: Array) -> Column:
        """The column of a policy. The same policy always gives the same object."""
        key = ranks.tobytes()
        if key not in self._known:
            shared = np.frombuffer(key, ranks.dtype).reshape(ranks.shape)
            self._known[key] = Column(shared, self._followed(key, ranks.dtype)[1])
        return self._known[key]

    def found(self, furthest: Furthest, weights: Array) -> Column:
        """The column that a weighted solve has found, which is a ray if its value is infinite."""
        column = self.of(furthest.ranks)
        if furthest.value != np.inf:
            return column
        rows = Policy(self.mdp, column.ranks).pairs()
        chain = MarkovChain(as_matrix(self._operator), rows)
        amounts = [self._operator.chosen(each, rows) for each in amounts_of(self.mdp)]
        shares = np.where(np.isinf(self.visits(column)[0]), chain.stationary, 0.0)
        means = np.array([chain.class_sums(shares * each) for each in amounts])
        best = int((weights @ means).argmax())
        loop = np.where(chain.classes.labels == best, shares, 0.0)
        return Column(column.ranks, means[:, best], loop[np.newaxis])

    def visits(self, column: Column) -> Array:
        """The occupancy by time and state, with one time unless there is a horizon."""
        if column.loop is not None:
            return column.loop
        return self._followed(column.ranks.tobytes(), column.ranks.dtype)[0]

    def passing_visits(self, column: Column) -> Array:
        """Under `average`, the visits to each state before the process settles."""
        visits = occupancy_measure(Policy(replace(self.mdp, criterion=Total()), column.ranks))
        return np.where(np.isinf(visits), 0.0, visits)[np.newaxis]

    @np.errstate(all="ignore")
    def _follow(self, key: bytes, kind: np.dtype[np.integer]) -> tuple[Array, Array]:
        mdp = self.mdp
        policy = Policy(mdp, np.frombuffer(key, kind).reshape(-1, mdp.n_states))
        if mdp.horizon is None:
            rows = policy.pairs()
            visits = self._discounted.of(rows) if mdp.discount < 1 else occupancy_measure(policy)
            return visits[np.newaxis], _collected(mdp, rows, visits)
        visits, now = np.empty((mdp.horizon, mdp.n_states)), mdp.start
        totals = np.zeros(1 + len(mdp.question.measures))
        for time in range(mdp.horizon):
            model, rows = mdp.at_time(time), policy.at_time(time).pairs()
            visits[time] = now
            totals += _collected(model, rows, now)
            operator = operator_of(model) if mdp.depends_on_time else self._operator
            now = operator.policy_operator(rows).apply_transpose(now)
        totals[0] += now @ mdp.horizon_values
        return visits, totals


def _collected(model: MDP, rows: Array, visits: Array) -> Array:
    """The totals of these visits. Endless visits to a state that pays nothing add nothing."""
    states = np.flatnonzero((rows >= 0) & (visits > 0))
    paid = np.array([amounts[rows[states]] for amounts in amounts_of(model)])
    totals = np.where(paid != 0, paid * visits[states], 0.0).sum(axis=1)
    totals[0] += visits[rows < 0] @ model.terminal_values[rows < 0]
    return np.asarray(totals)
