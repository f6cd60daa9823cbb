"""The controller of a POMDP as a networkx graph. A large one is cut to its likeliest nodes."""

import heapq
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, lengths_of, ranges
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.simulation.hidden.episodes import Episodes
from mdpkit.simulation.hidden.policies import policy_for

_EPISODES = 2_000
_STEPS = 200
"""The visits to each node are counted in this many episodes and steps, from a fixed seed."""


def controller_graph(pomdp: POMDP, policy: Any, max_edges: int) -> Any:
    """Do what `to_networkx` promises for a POMDP."""
    import networkx as nx

    controller = policy_for(pomdp, "optimal" if policy is None else policy)
    if not isinstance(controller, Controller):
        raise input_error(
            "the graph of a partially observable model is that of a controller, "
            "which this policy is not",
            remedy="Give optimal, or a saved controller. --observed gives the graph of the states.",
        )
    is_kept = np.ones(len(controller), bool)
    name = f"{pomdp.name}: " if pomdp.name else ""
    if len(controller.edge_targets) <= max_edges:
        name += f"a controller of {counted(len(controller), 'node')}"
    else:
        is_kept = _likeliest_nodes(controller, _visits(pomdp, controller), max_edges)
        name += f"the likeliest {is_kept.sum():,} of the controller's {len(controller):,} nodes"

    graph = nx.MultiDiGraph(name=name, controller_nodes=len(controller), actions=pomdp.actions)
    nodes = np.flatnonzero(is_kept)
    for node in nodes.tolist():
        graph.add_node(node, action=controller.action(node), initial=node == 0, partial=False)
    counts = lengths_of(controller.offsets)[nodes]
    edges = ranges(controller.offsets[nodes], counts)
    for source, seen, target in zip(
        np.repeat(nodes, counts).tolist(),
        controller.edge_observations[edges].tolist(),
        controller.edge_targets[edges].tolist(),
        strict=True,
    ):
        if is_kept[target]:
            graph.add_edge(source, target, observation=controller.observations.labels[seen])
        else:
            graph.nodes[source]["partial"] = True
    return graph


def _visits(pomdp: POMDP, controller: Controller) -> Array:
    """Estimate the discounted visits to each node, up to a common factor."""
    visits = np.zeros(len(controller))
    for moment in Episodes(pomdp, controller, _EPISODES, _STEPS, seed=0).moments():
        assert moment.nodes is not None
        np.add.at(visits, moment.nodes, pomdp.discount**moment.time)
    return visits


def _likeliest_nodes(controller: Controller, visits: Array, max_edges: int) -> Array:
    """Grow a connected part from node 0, by the most visited node next, while its edges fit."""
    is_kept = np.zeros(len(controller), bool)
    edges_from_kept = np.zeros(len(controller), np.int64)
    waiting, n_edges = [(0.0, 0)], 0
    while waiting:
        _, node = heapq.heappop(waiting)
        if is_kept[node]:
            continue
        targets = controller.edge_targets[slice(*controller.offsets[node : node + 2])]
        n_edges += edges_from_kept[node] + np.count_nonzero(is_kept[targets] | (targets == node))
        if n_edges > max_edges and node != 0:
            break
        is_kept[node] = True
        np.add.at(edges_from_kept, targets, 1)
        for target in set(targets[~is_kept[targets]].tolist()):
            heapq.heappush(waiting, (-float(visits[target]), target))
    return is_kept
