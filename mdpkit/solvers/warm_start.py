"""A guess of a model's values from a `Solution`, which may be that of a neighbouring model."""

import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.errors import input_error
from mdpkit.model.domains import Domain, ListDomain, RangeDomain
from mdpkit.model.matching import indices_in
from mdpkit.model.mdp import MDP
from mdpkit.model.states import States, VariableStates
from mdpkit.solvers.solution import Solution


def guess_from(solution: Solution, mdp: MDP) -> Array:
    """The guess, in rewards. States are matched by name, and a new one goes by those near it."""
    known = _useful_values(solution, mdp)
    known = np.where(np.isfinite(known), known, 0.0)
    if solution.states is mdp.states:
        return known
    sources = _nearest_states(mdp.states, solution.states)
    is_matched = sources >= 0
    if not is_matched.any():
        raise input_error(
            "start is the solution of a model that has none of these states",
            witness=f"such as {mdp.states.label(0)}, where it has {solution.states.label(0)}",
        )
    guess = np.where(is_matched, known[sources], known[sources[is_matched]].mean())
    return np.where(mdp.terminal, mdp.terminal_values, guess)


def _useful_values(solution: Solution, mdp: MDP) -> Array:
    """For each of the solution's own states, what the model's solver can start from, in rewards."""
    sign, bias = solution.mdp.sign, solution.bias
    if bias is None:
        return sign * solution.values
    if mdp.is_average or mdp.discount == 1 or mdp.timing is not None:
        return sign * bias
    # These are the first two terms of the discounted value, as the discount goes to 1.
    return np.asarray(sign * (solution.values / (1 - mdp.discount) + bias))


def _nearest_states(states: States, known: States) -> Array:
    """For each of the states, the index of the known one that can stand in for it, or -1."""
    have_variables = isinstance(states, VariableStates) and isinstance(known, VariableStates)
    if not have_variables:
        by_name = {str(name): at for at, name in enumerate(known.names_at(np.arange(len(known))))}
        names = states.names_at(np.arange(len(states)))
        return np.array([by_name.get(str(name), -1) for name in names], np.int64)
    assert isinstance(states, VariableStates) and isinstance(known, VariableStates)
    if not set(states.variables) & set(known.variables):
        return np.full(len(states), -1)

    own = states.space.decode(states.keys)
    indices = {}
    for name, domain in known.space.domains.items():
        if name in own:
            used, codes = distinct(own[name])
            indices[name] = _nearest_members(domain, states.space.domains[name], used)[codes]
        else:  # It is an item that the model's array no longer has, or the like.
            indices[name] = np.zeros(len(states), np.int64)
    # A combination that the other model lacks takes the next state in the order of the variables.
    order = np.argsort(known.keys, kind="stable")
    ranks = np.searchsorted(known.keys[order], known.space.encode(indices))
    return np.asarray(order[np.minimum(ranks, len(known) - 1)])


def _nearest_members(domain: Domain, other: Domain, indices: Array) -> Array:
    """The index in `domain` of the member nearest to each of these members of `other`."""
    items = other.items_at(indices)
    found = indices_in(domain, items)
    for position in np.flatnonzero(found < 0).tolist():
        item = items[position]
        if isinstance(item, str):
            found[position] = 0
        elif isinstance(domain, RangeDomain):
            found[position] = min(max(round((item - domain.low) / domain.step), 0), domain.size - 1)
        elif isinstance(domain, ListDomain):
            found[position] = next((index for index, _ in domain.neighbours(item)), 0)
    return found
