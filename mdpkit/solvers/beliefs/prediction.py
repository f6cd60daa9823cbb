"""Beliefs in compiled code: what follows one, and finding the node that stands for one."""

import math

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined
from mdpkit.solvers.beliefs.dynamics import Dynamics
from mdpkit.solvers.beliefs.store import CHOICES, ENTRIES, N_BUCKETS, NODES, Graph, Scratch

_HASH_MODULUS = 2**40 - 87


@inlined
def entries_of(graph: Graph, node: int) -> slice:
    """Where a node's belief is."""
    return slice(graph.nodes[node]["entries"], graph.nodes[node]["end"])


@inlined
def dot(belief: Array, values: Array, first: int) -> float:
    """The belief's mean of the values of a block's states, which begin at `first`."""
    total = 0.0
    for index in range(len(belief)):
        total += belief[index]["probability"] * values[first + belief[index]["state"]]
    return total


@inlined
def predict(model: Dynamics, scratch: Scratch, belief: Array, move: int) -> int:
    """Find the belief after each branch of a move, times its probability. Returns the work done."""
    own, work = model.moves[move], 0
    low, high = len(scratch.weights), -1
    for index in range(len(belief)):
        pair = own["pairs"] + belief[index]["state"]
        for position in range(model.pairs[pair]["steps"], model.pairs[pair + 1]["steps"]):
            arrival = model.steps[position]["arrival"]
            chance = belief[index]["probability"] * model.steps[position]["probability"]
            scratch.weights[arrival] += chance
            low, high, work = min(low, arrival), max(high, arrival), work + 1
    branches = model.branches[own["branches"] : model.moves[move + 1]["branches"]]
    for branch in range(len(branches)):
        scratch.ends[branch] = branches[branch]["place"]
    for arrival in range(own["arrivals"] + low, own["arrivals"] + high + 1):
        weight = scratch.weights[arrival - own["arrivals"]]
        if weight == 0:
            continue
        scratch.weights[arrival - own["arrivals"]] = 0.0
        state, first = model.arrivals[arrival]["state"], model.arrivals[arrival]["signals"]
        for position in range(first, model.arrivals[arrival + 1]["signals"]):
            branch = model.signals[position]["branch"]
            chance, end = weight * model.signals[position]["probability"], scratch.ends[branch]
            # Arrivals are in order of their states, so those of one state come together.
            if end > branches[branch]["place"] and scratch.following[end - 1]["state"] == state:
                scratch.following[end - 1]["probability"] += chance
            elif chance > 0:
                scratch.following[end]["state"] = state
                scratch.following[end]["probability"] = chance
                scratch.ends[branch] = end + 1
            work += 1
    return 2 * work + max(high - low, 0) + 20


@inlined
def predicted(model: Dynamics, scratch: Scratch, move: int, branch: int) -> slice:
    """After `predict`, where the belief of one branch is."""
    place = model.branches[model.moves[move]["branches"] + branch]["place"]
    return slice(place, scratch.ends[branch])


@inlined
def node_for(model: Dynamics, graph: Graph, block: int, belief: Array, resolution: float) -> int:
    """The node of a belief that is near enough to this one. It is added if there is none.

    About the share `resolution` of the belief may be dropped, or be off. That is sound, since the
    interpolation values whatever remains by the corners.
    """
    mass = 0.0
    for index in range(len(belief)):
        mass += belief[index]["probability"]
    least, kept = mass * resolution / len(belief), 0.0
    first = end = graph.used[ENTRIES]
    for index in range(len(belief)):
        if belief[index]["probability"] > least:
            graph.entries[end]["state"] = belief[index]["state"]
            graph.entries[end]["probability"] = belief[index]["probability"]
            end, kept = end + 1, kept + belief[index]["probability"]
    if end == first + 1:
        return int(model.blocks[block]["states"] + graph.entries[first]["state"])
    digest = block + 1
    for index in range(first, end):
        entry = graph.entries[index]
        entry["probability"] /= kept
        size = int(0.37 - math.log(entry["probability"]) / resolution) % _HASH_MODULUS
        digest = (digest * 1_000_003 + entry["state"] * 8_191 + size) % _HASH_MODULUS
    node = graph.buckets[digest % N_BUCKETS]
    while node:  # The node 0 is a corner, and is in no bucket.
        if graph.nodes[node]["hash"] == digest and graph.nodes[node]["block"] == block:
            return int(node)
        node = graph.nodes[node]["next_in_bucket"]

    node, own = graph.used[NODES], graph.nodes[graph.used[NODES]]
    own["block"], own["entries"], own["end"], own["plan"] = block, first, end, -1
    own["hash"], own["next_in_bucket"] = digest, graph.buckets[digest % N_BUCKETS]
    own["choices"] = graph.used[CHOICES]
    graph.buckets[digest % N_BUCKETS] = node
    graph.used[NODES], graph.used[ENTRIES] = node + 1, end
    graph.used[CHOICES] += model.blocks[block + 1]["moves"] - model.blocks[block]["moves"]
    for choice in range(own["choices"], graph.used[CHOICES]):
        graph.choices[choice]["row"] = -1
    return int(node)
