"""Where a policy makes its decisions, which says how much each of them matters.

These figures only steer the search, so they need no proof, and on a large model they are rough.
"""

from collections.abc import Iterator

import numpy as np

from mdpkit.base.arrays import Array, Matrix
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.criteria.measures.forward import moments
from mdpkit.solvers.linear.occupancy import occupancy_measure
from mdpkit.solvers.operators.base import PolicyOperator
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.timed.equivalent import Equivalent

_MOST_STATES_FOR_EXACT = 3_000
_STEPS_AT_ONCE = 12
"""Steps are averaged in runs of this many, which also evens out most periodic chains."""
_MOST_RUNS = 12
_N_WALKERS = 400
_LONGEST_WALK = 5_000
_NEGLECTED = 0.03
"""The steps end once what is left could move only about this share of the visits."""
_ENDLESS = 10
"""A state that is visited for ever counts as this many times all the others together."""


def visits_by_time(policy: Policy, *, exactly: bool = False) -> Iterator[tuple[int, Array]]:
    """Each time with the discounted visits to each state. Without a horizon it is only time 0."""
    mdp = policy.mdp
    if mdp.timing is not None:
        # The model that stands in has the same states first, and it is its regrets that are used.
        yield 0, _visits(Equivalent.of(mdp).policy_of(policy), exactly)[: mdp.n_states]
    elif mdp.horizon is None:
        yield 0, _visits(policy, exactly)
    else:
        now = mdp.start
        for time, moment in enumerate(moments(policy)):
            yield time, mdp.discount**time * now
            now = moment.arrivals


def are_rough(mdp: MDP) -> bool:
    """Whether the model's visits are only estimated, unless they are asked for `exactly`."""
    return mdp.horizon is None and mdp.n_states > _MOST_STATES_FOR_EXACT


def _visits(policy: Policy, exactly: bool) -> Array:
    mdp = policy.mdp
    if are_rough(mdp) and not exactly:
        step = operator_of(mdp).policy_operator(policy.pairs())
        if (visits := _by_steps(mdp, step)) is not None:
            return visits
        if step.is_matrix_compact and not mdp.is_average:
            return _by_walkers(mdp, step.matrix)
    visits = occupancy_measure(policy)
    is_finite = np.isfinite(visits)
    return np.where(is_finite, visits, _ENDLESS * max(1.0, visits[is_finite].sum()))


def _by_steps(mdp: MDP, step: PolicyOperator) -> Array | None:
    """Follow the distribution until it dies out or settles. It is None if that takes too long."""
    total, now, before = np.zeros(mdp.n_states), mdp.start, np.zeros(mdp.n_states)
    for n_runs in range(1, _MOST_RUNS + 1):
        run = np.zeros(mdp.n_states)
        for _ in range(_STEPS_AT_ONCE):
            run += now
            now = step.apply_transpose(now)
        total += run
        if not now.any():
            return total
        # Were the change in the distribution to go on as long again, it would be this large.
        shape = run / run.sum()
        drift, before = n_runs * np.abs(shape - before).sum(), shape
        if mdp.is_average:
            if drift < _NEGLECTED:
                return np.asarray(shape)
            continue
        decay = now.sum() ** (1 / (n_runs * _STEPS_AT_ONCE))
        left = now.sum() / (1 - decay) if decay < 1 - 1e-9 else _ENDLESS * total.sum()
        if left * min(drift, 1) < _NEGLECTED * (total.sum() + left):
            return np.asarray(total + left * shape)
    return None


def _by_walkers(mdp: MDP, matrix: Matrix) -> Array:
    """Simulate some runs, which suits a process that travels far and spreads little."""
    rng, cumulative = np.random.default_rng(0), np.append(0, np.cumsum(matrix.data))
    visits, weight = np.zeros(mdp.n_states), 1 / _N_WALKERS
    walkers = rng.choice(mdp.n_states, _N_WALKERS, p=mdp.start)
    for _ in range(_LONGEST_WALK):
        walkers = walkers[~mdp.terminal[walkers]]
        if not len(walkers) or weight * _N_WALKERS < _NEGLECTED:
            break
        np.add.at(visits, walkers, weight)
        firsts, ends = matrix.indptr[walkers], matrix.indptr[walkers + 1]
        drawn = np.searchsorted(cumulative, cumulative[firsts] + rng.random(len(walkers))) - 1
        walkers, weight = matrix.indices[np.clip(drawn, firsts, ends - 1)], weight * mdp.discount
    return visits
