"""The distribution of each variable under a policy: by time, or over a whole run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.communicator import Communicator
from mdpkit.model.policy import Policy
from mdpkit.model.states import States, VariableStates


@dataclass(frozen=True, eq=False)
class Distribution:
    """How likely each value of one variable is.

    Attributes:
        values: Those that the variable has in any state, in order.
        probabilities: One for each value. Under a horizon there is a row of them for each time,
            from 0 to the horizon itself.
    """

    values: list[Any]
    probabilities: Array


def groupings(
    states: States, comm: Communicator, most_values: float
) -> Iterator[tuple[str, list[Any], Array]]:
    """Each variable's name, its values, and which of those each state has, unless they are many.

    States without variables are the values of one that is called `state`.
    """
    if not isinstance(states, VariableStates):
        indices = np.arange(len(states))
        if len(states) <= most_values:
            yield "state", states.names_at(indices), indices
        return
    decoded = states.space.decode(states.keys)
    for name, domain in states.space.domains.items():
        used_here, codes = distinct(decoded.pop(name))
        if comm.any(len(used_here) > most_values):
            continue
        used = comm.combined(used_here, np.union1d)
        if len(used) > most_values:
            continue
        if len(used) > len(used_here):
            codes = np.searchsorted(used, used_here)[codes]
        yield name, domain.items_at(used), codes


def distributions_over_run(
    states: States, visits: Array, comm: Communicator, most_numbers: float
) -> dict[str, Distribution]:
    """Each value's share of the visits, which must be finite, for the variables with few enough."""
    shares = visits / comm.sum(float(visits.sum()))
    return {
        name: Distribution(values, comm.sum(np.bincount(codes, shares, len(values))))
        for name, values, codes in groupings(states, comm, most_numbers)
    }


def distributions_by_time(policy: Policy, most_numbers: float) -> dict[str, Distribution]:
    """The cohort trace of each variable that takes no more numbers than this.

    A run that has stopped stays in its terminal state. Nothing is discounted.
    """
    from mdpkit.solvers.criteria.measures.forward import moments

    mdp = policy.mdp
    assert mdp.horizon is not None
    n_times = mdp.horizon + 1
    kept = list(groupings(mdp.states, mdp.comm, most_numbers / n_times))
    if not kept:
        return {}
    n_numbers = n_times * sum(len(values) for _, values, _ in kept)
    if math.isinf(most_numbers) and n_numbers > mdp.limits.max_transitions:
        finding = f"the distributions by time take {n_numbers:,} numbers"
        raise mdp.limits.exceeded("max_transitions", finding, remedy="Use a shorter horizon.")
    found = {
        name: Distribution(values, np.zeros((n_times, len(values)))) for name, values, _ in kept
    }

    def note(time: int, by_state: Array) -> None:
        for name, values, codes in kept:
            found[name].probabilities[time] = mdp.comm.sum(
                np.bincount(codes, by_state, len(values))
            )

    now = mdp.start
    note(0, now)
    for time, moment in enumerate(moments(policy), 1):
        now = moment.arrivals + np.where(mdp.terminal, now, 0.0)
        note(time, now)
    return found
