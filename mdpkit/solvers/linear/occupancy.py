"""Where a policy spends its time."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.digraph import reachable
from mdpkit.model.criterion import Average, Discounted
from mdpkit.model.graphs.graph import Graph
from mdpkit.model.policy import Policy
from mdpkit.solvers.errors import SweepsFail
from mdpkit.solvers.linear.accurate import accurate_solver
from mdpkit.solvers.linear.allowance import Allowance, is_product_small, multiplied_out
from mdpkit.solvers.linear.long_run import long_run_shares
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.linear.policy_system import PolicySystem
from mdpkit.solvers.linear.pushing import pushed_visits
from mdpkit.solvers.operators.base import Operator, PolicyOperator
from mdpkit.solvers.operators.of_models import operator_of, solving
from mdpkit.solvers.operators.sparse import FactoredOperator, MatrixOperator, as_matrix


@np.errstate(all="ignore")
def occupancy_measure(policy: Policy) -> Array:
    """The expected discounted visits to each state, or under `average` its share of time."""
    mdp = policy.mdp
    if mdp.horizon is not None:
        return _visits_until(mdp.horizon, policy)
    with solving(mdp) as operator:
        chain = operator.induced_by(policy)
        rows = _only_rows(chain)
        match mdp.criterion:
            case Average():
                return _shares(chain, rows, mdp.start)
            case Discounted():
                return _visits(chain.policy_operator(rows), mdp.start)
            case _:
                return _undiscounted_visits(chain, rows, mdp.start)


def long_run_occupancy(policy: Policy) -> Array:
    """Each state's share of the steps in the long run, among the runs that never stop."""
    chain = operator_of(policy.mdp).induced_by(policy)
    return MarkovChain(chain, chain.row_limits[0]).shares(policy.mdp.start)


def _shares(chain: Operator, rows: Array, start: Array) -> Array:
    """By sweeps if the factors are kept apart and the process mixes, and else from the matrix."""
    if isinstance(chain, MatrixOperator) or is_product_small(chain):
        return _shares_within_reach(as_matrix(chain), start)
    try:
        return long_run_shares(chain.policy_operator(rows), start, Allowance(chain))
    except SweepsFail:
        why = "The process mixes too slowly for sweeps to find its long-run shares."
    return _shares_within_reach(multiplied_out(chain, why), start)


def _shares_within_reach(chain: MatrixOperator, start: Array) -> Array:
    """A good policy often keeps to a small part of the states, which is quicker to solve."""
    matrix = chain.matrix
    states = np.flatnonzero(reachable(matrix.indices, matrix.indptr, np.flatnonzero(start)))
    zeros, offsets = np.zeros(len(states)), np.arange(len(states) + 1)
    within = chain.with_matrix(
        matrix[states][:, states],
        offsets=offsets,
        rewards=zeros,
        terminal_values=zeros,
        reward_errors=None,
    )
    shares = np.zeros(len(start))
    shares[states] = MarkovChain(within, offsets[:-1]).shares(start[states])
    return shares


def _visits(policy: PolicyOperator, start: Array) -> Array:
    """The solution of `x = start + discount * P' x`."""
    if (pushed := pushed_visits(policy, start)) is not None:
        return pushed
    return np.maximum(accurate_solver(PolicySystem(policy)).solve(start, transposed=True), 0)


def _only_rows(chain: Operator) -> Array:
    return np.where(chain.nonterminal, chain.offsets[:-1], -1)


def _visits_until(horizon: int, policy: Policy) -> Array:
    mdp = policy.mdp
    visits, now = np.zeros(mdp.n_states), mdp.start
    for time, next_change in pairwise([*_times_of_change(horizon, policy), horizon]):
        if not time or mdp.depends_on_time:
            whole = operator_of(mdp.at_time(time))
        added, now = _repeated(_step(whole, policy.at_time(time)), now, next_change - time)
        visits += added
    return visits + np.where(mdp.terminal, now, 0.0)


def _times_of_change(horizon: int, policy: Policy) -> Iterable[int]:
    """Time 0, and each time whose step may differ from the one before."""
    if policy.mdp.depends_on_time or (policy.ranks is None and policy.n_times > 1):
        return range(horizon)
    if policy.ranks is None:
        return [0]
    ranks = policy.ranks[:horizon]
    is_changed = policy.mdp.comm.any_each((ranks[1:] != ranks[:-1]).any(axis=1))
    return [0, *(1 + np.flatnonzero(is_changed)).tolist()]


def _repeated(step: PolicyOperator, now: Array, count: int) -> tuple[Array, Array]:
    """The visits during so many equal steps, and where the process is after them."""
    visits, n_states = np.zeros(len(now)), len(now)
    is_small = step.has_matrix and n_states <= step.operator.tuning.always_factorised
    if not is_small or count <= n_states:
        for _ in range(count):
            visits += now
            now = step.apply_transpose(now)
        return visits, now
    # By repeated squaring: `ahead` takes 1, 2, 4 and so on steps, with the visits `during` them.
    ahead, during = step.operator.discount * step.matrix.toarray(), np.eye(n_states)
    while count:
        if count % 2:
            visits, now = visits + now @ during, now @ ahead
        ahead, during, count = ahead @ ahead, during + during @ ahead, count // 2
    return visits, now


def _step(whole: FactoredOperator, policy: Policy) -> PolicyOperator:
    if policy.weights is None:
        return whole.policy_operator(policy.pairs())
    chain = whole.induced_by(policy)
    return chain.policy_operator(_only_rows(chain))


def _undiscounted_visits(chain: Operator, rows: Array, start: Array) -> Array:
    """A recurrent state that can be reached at all is visited infinitely often."""
    matrix = chain.policy_operator(rows).matrix
    recurrent = Graph.of_chain(matrix).end_components().members
    endless = recurrent & reachable(matrix.indices, matrix.indptr, np.flatnonzero(start))
    until_recurrent = chain.policy_operator(np.where(recurrent, -1, rows))
    return np.where(endless, np.inf, _visits(until_recurrent, start))
