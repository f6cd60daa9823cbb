"""The likeliest path that a policy takes from the start."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import dijkstra

from mdpkit.base.arrays import Array, Matrix, csr
from mdpkit.model.criterion import Total
from mdpkit.model.policy import Policy
from mdpkit.solvers.linear.occupancy import occupancy_measure

_COST_OF_A_STEP = 1e-9
"""It makes the shorter of two equally likely paths win, and keeps sure steps in the graph."""


def likeliest_path(policy: Policy) -> list[int]:
    """Return the states along the most probable run from the start to its likeliest end.

    The start is the likeliest initial state. If no terminal state can be reached, or under a
    horizon, the path takes the likeliest step each time instead. It is empty without `initial`.
    """
    mdp = policy.mdp
    if mdp.initial is None:
        return []
    start = int(mdp.initial.argmax())
    if mdp.horizon is not None:
        return _likeliest_steps(policy, start)
    return _likeliest_run(policy, start) or _likeliest_steps(policy, start)


def _chain(policy: Policy, time: int) -> Matrix:
    """Return the probability of each next state by state, at a time."""
    mdp = policy.mdp.at_time(time)
    weights = policy.at_time(time).weights_at().copy()
    mixer = csr(weights, np.arange(mdp.n_pairs), mdp.state_offsets.copy(), mdp.n_pairs)
    mixer.eliminate_zeros()
    return (mixer @ mdp.transitions).sorted_indices()


def _likeliest_run(policy: Policy, start: int) -> list[int]:
    """Return the shortest path by `-log(probability)` to the likeliest end, if there is any."""
    lengths = _chain(policy, 0)
    lengths.data = _COST_OF_A_STEP - np.log(lengths.data)
    distances, predecessors = dijkstra(lengths, indices=start, return_predecessors=True)
    ends = np.flatnonzero(policy.mdp.terminal & np.isfinite(distances))
    if not len(ends):
        return []
    # On slippery ice, the likeliest single run ends in a hole even where most runs reach the goal.
    likeliest = _chances_of_ending(policy, start)[ends].argmax() if len(ends) > 1 else 0
    backwards = [int(ends[likeliest])]
    while backwards[-1] != start:
        backwards.append(int(predecessors[backwards[-1]]))
    return backwards[::-1]


def _chances_of_ending(policy: Policy, start: int) -> Array:
    """Return the expected visits from a state, which for a terminal one is its probability."""
    initial = (np.arange(policy.mdp.n_states) == start).astype(float)
    undiscounted = replace(policy.mdp, criterion=Total(), initial=initial)
    return occupancy_measure(replace(policy, mdp=undiscounted))


def _likeliest_steps(policy: Policy, start: int) -> list[int]:
    """Follow the likeliest step until the process ends, or comes back to a state that it has left.

    A step that stays put counts only under a horizon, where it uses up time.
    """
    mdp = policy.mdp
    path, visited = [start], {start}
    chain = _chain(policy, 0)
    for time in range(mdp.horizon or mdp.n_states):
        if time and (policy.n_times > 1 or mdp.depends_on_time):
            chain = _chain(policy, time)
        state = path[-1]
        row = slice(chain.indptr[state], chain.indptr[state + 1])
        targets, probabilities = chain.indices[row], chain.data[row]
        if mdp.horizon is None:
            targets, probabilities = targets[targets != state], probabilities[targets != state]
        if not len(targets):
            break
        target = int(targets[probabilities.argmax()])
        if target == state:
            continue
        path.append(target)
        if target in visited:
            break
        visited.add(target)
    return path
