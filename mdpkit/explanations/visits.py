"""Where a policy makes its decisions, which says how much each of them matters.

These figures only steer the search, so they need no proof, and on a large model they are rough.
"""

from collections.abc import Iterator

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.policy import Policy
from mdpkit.solvers.criteria.measures.forward import moments
from mdpkit.solvers.linear.occupancy import occupancy_measure
from mdpkit.solvers.operators.sparse import operator_of
from mdpkit.solvers.timed.equivalent import Equivalent

_MOST_STATES_FOR_EXACT = 3_000
_STEPS_AT_ONCE = 12
"""Steps are averaged in runs of this many, which also evens out most periodic chains."""
_MOST_RUNS = 30
_NEGLECTED = 0.03
"""The steps end once what is left could move only about this share of the visits."""
_ENDLESS = 10
"""A state that is visited for ever counts as this many times all the others together."""


def visits_by_time(policy: Policy) -> Iterator[tuple[int, Array]]:
    """Each time with the discounted visits to each state. Without a horizon it is only time 0."""
    mdp = policy.mdp
    if mdp.timing is not None:
        # The model that stands in has the same states first, and it is its regrets that are used.
        yield 0, _visits(Equivalent.of(mdp).policy_of(policy))[: mdp.n_states]
    elif mdp.horizon is None:
        yield 0, _visits(policy)
    else:
        now = mdp.start
        for time, moment in enumerate(moments(policy)):
            yield time, mdp.discount**time * now
            now = moment.arrivals


def _visits(policy: Policy) -> Array:
    is_large = policy.mdp.n_states > _MOST_STATES_FOR_EXACT
    if is_large and (visits := _by_steps(policy)) is not None:
        return visits
    visits = occupancy_measure(policy)
    is_finite = np.isfinite(visits)
    return np.where(is_finite, visits, _ENDLESS * max(1.0, visits[is_finite].sum()))


def _by_steps(policy: Policy) -> Array | None:
    """Follow the distribution until it dies out or settles. It is None if that takes too long."""
    mdp = policy.mdp
    step = operator_of(mdp).policy_operator(policy.pairs())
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
