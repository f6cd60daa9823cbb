"""From the plans of a search to a controller, without the nodes that change nothing."""

import numpy as np

from mdpkit.base.arrays import Array, csr, distinct_rows, offsets_of, owners_of, ranges
from mdpkit.base.digraph import breadth_first, reachable
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.solvers.beliefs.dynamics import Layout
from mdpkit.solvers.beliefs.plans import PlanKeeper
from mdpkit.solvers.beliefs.result import AlphaVectors

_MOST_FOR_TIDYING = 500_000
"""A controller is made smaller only where that takes about this many steps or fewer."""


def controller_of(pomdp: POMDP, layout: Layout, keeper: PlanKeeper, first: int) -> Controller:
    """The plans that can follow the first. They are numbered as a run would come to them."""
    model = layout.dynamics
    kept = np.flatnonzero(keeper.following_from(np.array([first])))
    plans, start = keeper.plans[kept], int(np.searchsorted(kept, first))
    counts = np.diff(model.moves["branches"])[plans["move"]]
    targets = np.searchsorted(kept, keeper.links_of(plans))
    seen = layout.branch_observations[ranges(model.moves["branches"][plans["move"]], counts)]
    is_taken = _edges_taken(layout, plans["move"], offsets_of(counts), targets, start)
    owners = owners_of(offsets_of(counts))[is_taken]
    offsets = offsets_of(np.bincount(owners, minlength=len(plans)))
    actions, seen, targets = layout.move_actions[plans["move"]], seen[is_taken], targets[is_taken]

    leaders = _leaders(actions, offsets, seen, targets)
    targets = leaders[targets]
    order, _ = breadth_first(targets, offsets, leaders[[start]])
    number_of = np.zeros(len(plans), np.int64)
    number_of[order] = np.arange(len(order))
    edges = ranges(offsets[order], np.diff(offsets)[order])
    own_offsets = offsets_of(np.diff(offsets)[order])
    parts = actions[order], own_offsets, seen[edges], number_of[targets[edges]]
    return Controller(pomdp.actions, pomdp.observations, *parts)


def _edges_taken(layout: Layout, moves: Array, offsets: Array, targets: Array, start: int) -> Array:
    """Whether a run can take each edge, by a search among the pairs of a node and a state."""
    model = layout.dynamics
    first_steps = model.pairs["steps"][model.moves["pairs"]]
    first_signals = model.arrivals["signals"][model.moves["arrivals"]]
    if (np.diff(first_steps) + np.diff(first_signals))[moves].sum() > _MOST_FOR_TIDYING:
        return np.ones(len(targets), bool)
    # The graph has each node's states, and then each node's arrivals.
    n_pairs, n_arrivals = (np.diff(model.moves[name])[moves] for name in ("pairs", "arrivals"))
    state_starts, arrival_starts = offsets_of(n_pairs), n_pairs.sum() + offsets_of(n_arrivals)
    pairs = ranges(model.moves["pairs"][moves], n_pairs)
    arrivals = ranges(model.moves["arrivals"][moves], n_arrivals)
    n_steps, n_signals = (
        np.diff(model.pairs["steps"])[pairs],
        np.diff(model.arrivals["signals"])[arrivals],
    )
    steps = model.steps[ranges(model.pairs["steps"][pairs], n_steps)]
    signals = model.signals[ranges(model.arrivals["signals"][arrivals], n_signals)]
    edges = np.repeat(np.repeat(offsets[:-1], n_arrivals), n_signals) + signals["branch"]
    heads = np.append(
        np.repeat(np.repeat(arrival_starts[:-1], n_pairs), n_steps) + steps["arrival"],
        state_starts[targets[edges]] + np.repeat(model.arrivals["state"][arrivals], n_signals),
    )
    sources = state_starts[start] + layout.start["state"]
    is_met = reachable(heads, offsets_of(np.append(n_steps, n_signals)), sources)
    return np.bincount(edges, np.repeat(is_met[len(pairs) :], n_signals), len(targets)) > 0


def _leaders(actions: Array, offsets: Array, seen: Array, targets: Array) -> Array:
    """For each node, one that acts alike after every history (Moore's partition refinement)."""
    counts, owners = np.diff(offsets), owners_of(offsets)
    width = int(counts.max())
    examples, groups = distinct_rows([actions], len(actions))
    for _ in range(_MOST_FOR_TIDYING // (len(actions) * (width + 1))):
        table = np.full((width, len(actions)), -1)
        table[np.arange(len(seen)) - offsets[owners], owners] = (
            seen * len(actions) + groups[targets]
        )
        finer, finer_groups = distinct_rows([groups, *table], len(actions))
        if len(finer) == len(examples):
            return np.asarray(examples[groups])
        examples, groups = finer, finer_groups
    return np.arange(len(actions))


def alpha_vectors_of(
    layout: Layout, keeper: PlanKeeper, is_open: Array, allowance: float
) -> AlphaVectors:
    """All the plans, with values that are lower by what their proof allows for."""
    plans, model = keeper.plans, layout.dynamics
    blocks = model.moves["block"][plans["move"]]
    sizes = model.blocks["size"][blocks]
    states = layout.origins[ranges(model.blocks["states"][blocks], sizes)]
    values = csr(keeper.values_of(plans) - allowance, states, offsets_of(sizes), len(is_open))
    times = layout.block_times[blocks] * layout.has_horizon
    return AlphaVectors(values, layout.move_actions[plans["move"]], times, is_open)
