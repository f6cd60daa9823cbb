"""Blocks of states, such that every belief that can arise lies within one block.

The start is in one block, and from any block, an action and an observation lead into one block. A
position that is known, or the time, thus divides the states. A solver works in one block at a time.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    distinct,
    distinct_rows,
    offsets_of,
    owners_of,
    ranges,
)
from mdpkit.base.clock import checkpoint
from mdpkit.base.digraph import csgraph
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import quote
from mdpkit.model.hidden.unfolded import Unfolded
from mdpkit.model.mdp import MDP

_MOST_SUPPORTS = 20_000


def in_blocks(model: Unfolded, mdp: MDP) -> tuple[Unfolded, Array]:
    """The model, perhaps with some states repeated, and the number of each state's block.

    Raises:
        SpecError: If two states that can share a belief have different actions.
    """
    blocks = _least_blocks(model)
    conflict = _conflict(model, blocks)
    if conflict is None:
        return model, blocks
    # Two states may be in one block only because each can be confused with a third.
    return _by_supports(model, mdp, conflict)


def _least_blocks(model: Unfolded) -> Array:
    """Begin with each state alone, and join what must be together until nothing changes."""
    blocks = np.arange(model.n_states)
    starts = np.flatnonzero(model.start)
    blocks[starts] = starts[:1]
    changed = np.arange(model.n_states)
    while len(changed):
        checkpoint()
        branches, targets = _branches(model, changed, blocks[changed])
        first_target = np.zeros(len(branches), np.int64)
        first_target[branches] = blocks[targets]
        is_join = first_target[branches] != blocks[targets]
        if not is_join.any():
            break
        joined = _components(first_target[branches][is_join], blocks[targets][is_join], len(blocks))
        is_merged = np.bincount(joined)[joined] > 1
        changed, blocks = np.flatnonzero(is_merged[blocks]), joined[blocks]
    return distinct(blocks)[1]


def _branches(model: Unfolded, states: Array, groups: Array) -> tuple[Array, Array]:
    """Number each (group, action, observation) of these states, and list the states that follow."""
    steps, seen = model.steps, model.observations
    counts = np.diff(model.offsets)[states]
    pairs = ranges(model.offsets[states], counts)
    lengths = steps.indptr[pairs + 1] - steps.indptr[pairs]
    _, moves = distinct_rows([np.repeat(groups, counts), model.pair_actions[pairs]], len(pairs))
    moves, arrivals = np.repeat(moves, lengths), steps.indices[ranges(steps.indptr[pairs], lengths)]
    examples, _ = distinct_rows([moves, arrivals], len(moves))
    moves, arrivals = moves[examples], arrivals[examples]
    lengths = seen.indptr[arrivals + 1] - seen.indptr[arrivals]
    observed = seen.indices[ranges(seen.indptr[arrivals], lengths)]
    _, branches = distinct_rows([np.repeat(moves, lengths), observed], len(observed))
    return branches, np.repeat(model.arrival_states[arrivals], lengths)


def _components(first: Array, second: Array, size: int) -> Array:
    order = np.argsort(first)
    offsets = offsets_of(np.bincount(first, minlength=size))
    graph = csr(np.ones(len(first)), second[order], offsets, size)
    return np.asarray(csgraph().connected_components(graph, directed=False)[1], np.int64)


def _conflict(model: Unfolded, blocks: Array) -> tuple[int, int] | None:
    """Two states of one block whose actions differ, if there are any."""
    leaders = np.zeros(len(blocks), np.int64)
    leaders[blocks] = np.arange(len(blocks))
    leaders, counts = leaders[blocks], np.diff(model.offsets)
    differs = counts != counts[leaders]
    if not differs.any():
        theirs = model.pair_actions[ranges(model.offsets[leaders], counts)]
        differs[owners_of(model.offsets)[theirs != model.pair_actions]] = True
    state = int(differs.argmax()) if differs.any() else None
    return None if state is None else (state, int(leaders[state]))


def _by_supports(model: Unfolded, mdp: MDP, suspects: tuple[int, int]) -> tuple[Unfolded, Array]:
    """Make a block of each set of states that a history can leave possible."""
    supports = [tuple(np.flatnonzero(model.start).tolist())]
    numbers, following = {supports[0]: 0}, []
    for support in supports:
        checkpoint()
        states = np.array(support)
        actions = [_actions_of(model, state) for state in support]
        for state, own in zip(support, actions, strict=True):
            if own != actions[0]:
                raise _different_actions(model, mdp, state, support[0], "cannot")
        if len(supports) > _MOST_SUPPORTS:
            raise _different_actions(model, mdp, *suspects, "may not be able to")
        for rank in range(len(actions[0])):
            arrivals = np.unique(model.steps[model.offsets[states] + rank].indices)
            seen = model.observations[arrivals].tocsc()
            for observation in np.flatnonzero(np.diff(seen.indptr)).tolist():
                own_rows = slice(*seen.indptr[observation : observation + 2])
                targets = model.arrival_states[arrivals[seen.indices[own_rows]]]
                after = tuple(np.unique(targets).tolist())
                if numbers.setdefault(after, len(supports)) == len(supports):
                    supports.append(after)
                following.append(((numbers[support], rank, observation), numbers[after]))
    return _repeated(model, supports, dict(following))


def _repeated(
    model: Unfolded, supports: list[tuple[int, ...]], following: dict[tuple[int, int, int], int]
) -> tuple[Unfolded, Array]:
    """The model with a state for each member of each support, and an arrival for each outcome."""
    members = [(block, state) for block, support in enumerate(supports) for state in support]
    index_of = {member: index for index, member in enumerate(members)}
    pairs, counts, probabilities, observed = [], [], [], []
    targets: list[int] = []
    for block, state in members:
        for rank, pair in enumerate(range(*model.offsets[state : state + 2])):
            before = len(targets)
            for arrival, chance in _entries(model.steps, pair):
                after = int(model.arrival_states[arrival])
                for observation, likelihood in _entries(model.observations, arrival):
                    probabilities.append(chance * likelihood)
                    targets.append(index_of[following[block, rank, observation], after])
                    observed.append(observation)
            pairs.append(pair)
            counts.append(len(targets) - before)
    blocks, states = np.array(members).T
    each = np.arange(len(targets) + 1)
    width = model.observations.shape[1]
    repeated = replace(
        model,
        origins=model.origins[states],
        times=model.times[states],
        offsets=offsets_of(np.diff(model.offsets)[states]),
        pair_actions=model.pair_actions[pairs],
        rewards=model.rewards[pairs],
        steps=csr(np.array(probabilities), each[:-1], offsets_of(np.array(counts)), len(targets)),
        arrival_states=np.array(targets, np.int64),
        observations=csr(np.ones(len(targets)), np.array(observed, np.int64), each, width),
        start=np.where(blocks == 0, model.start[states], 0.0),
        roundings=model.roundings + 1,
    )
    return repeated, blocks


def _entries(matrix: Matrix, row: int) -> Iterator[tuple[int, float]]:
    own = slice(*matrix.indptr[row : row + 2])
    return zip(matrix.indices[own].tolist(), matrix.data[own].tolist(), strict=True)


def _actions_of(model: Unfolded, state: int) -> list[int]:
    actions: list[int] = model.pair_actions[slice(*model.offsets[state : state + 2])].tolist()
    return actions


def _different_actions(model: Unfolded, mdp: MDP, first: int, second: int, verb: str) -> SpecError:
    action = min(set(_actions_of(model, first)) ^ set(_actions_of(model, second)))
    if action not in _actions_of(model, first):
        first, second = second, first
    having, lacking = (mdp.states.label(model.origins[state]) for state in (first, second))
    when = f" at time {model.times[first]}" if mdp.horizon and model.times[first] else ""
    return input_error(
        f"a policy {verb} tell the state {having} from {lacking}{when}, "
        f"but only the first has the action {quote(mdp.actions[action])}",
        remedy="Allow the action in both, with a cost or no effect where it makes no sense. "
        "Or observe what it depends on.",
    )
