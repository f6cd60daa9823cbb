"""A finite controller: the policy of a POMDP, which needs no belief and no model to follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of
from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.names import Names
from mdpkit.base.text import counted, quote, suggest
from mdpkit.model.pairs import find_pairs
from mdpkit.model.states import Name, state_label

Observation = Name | Mapping[str, Any] | None
"""A name; or in the rule form, each observed value by its name. Nothing is None, or is `{}`."""

NOTHING = "nothing observed"
TO_SEE_THE_STATE = "With --observed, or `pomdp.mdp` in Python, the state is in sight."
"""The remedy wherever something needs the state of a POMDP."""
_FORM_OF_A_NODE = 'A node is like {"action": "listen", "next": {"heard=0": 1, "heard=1": 2}}.'


def observation_label(observation: Observation) -> str:
    """An observation as text, such as `heard=1`."""
    if observation is None or observation == {}:
        return NOTHING
    return state_label(dict(observation)) if isinstance(observation, Mapping) else str(observation)


@dataclass(frozen=True, eq=False)
class Observations(Sequence[Observation]):
    """A read-only list of observations, whose `index` says what is wrong with a bad one."""

    items: tuple[Observation, ...]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    @cached_property
    def labels(self) -> list[str]:
        """Each of them as text."""
        return list(map(observation_label, self.items))

    @cached_property
    def _indices(self) -> dict[object, int]:
        by_label: dict[object, int] = {label: index for index, label in enumerate(self.labels)}
        return by_label | {_key(item): index for index, item in enumerate(self.items)}

    def find(self, value: Any) -> int:
        """The index of an observation or of its label, or -1 if there is none."""
        index = self._indices.get(_key(value))
        return self._indices.get(observation_label(value), -1) if index is None else index

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of an observation or of its label. Raises `SpecError` if there is none."""
        index = self.find(value)
        if index < 0:
            shown = observation_label(value)
            remedy = suggest(shown, self.labels)
            raise input_error(f"there is no observation {quote(shown)}", remedy=remedy)
        return index

    def __repr__(self) -> str:
        return repr(list(self.items))


def _key(observation: Any) -> object:
    """The same for the same values, in any order and of any numeric type."""
    if not isinstance(observation, Mapping) or not observation:
        return observation_label(observation)
    return frozenset(
        (name, tuple(value) if isinstance(value, list | np.ndarray) else value)
        for name, value in observation.items()
    )


@dataclass(frozen=True, eq=False, repr=False)
class Controller:
    """Nodes that each take an action, and edges that say which node follows each observation.

    A run begins in the node 0. A node without an edge for an observation stays where it is. The
    solver leaves out only edges that cannot be taken, or after which nothing matters any more.

    Attributes:
        actions: The names of the model's actions.
        observations: The model's observations.
        node_actions: For each node, the index of its action.
        offsets: Node `i` has the edges `offsets[i]:offsets[i + 1]`.
        edge_observations: The index of each edge's observation. Those of a node are in order.
        edge_targets: The node to which each edge leads.
    """

    actions: tuple[Name, ...]
    observations: Observations
    node_actions: Array
    offsets: Array
    edge_observations: Array
    edge_targets: Array

    start = 0
    """The node in which a run begins."""

    @staticmethod
    def from_nodes(nodes: Sequence[Mapping[str, Any]]) -> Controller:
        """Make a controller of your own, to give to `evaluate` or `simulate`.

        Args:
            nodes: For each node from 0, a dict with its `action`. Under `next` it may have a dict
                from the labels of observations to the nodes that follow them.

        Raises:
            SpecError: If a node is not of that form, or leads to one that is not there.
        """
        if not isinstance(nodes, list | tuple):
            raise input_error("a controller must be a list of nodes", remedy=_FORM_OF_A_NODE)
        edges = [_edges_of(node, number) for number, node in enumerate(nodes)]
        written = Coded.of_values(chain.from_iterable(edges))
        labels = Coded.of_values(map(observation_label, written.items))
        return controller_of(
            Coded.of_values(node["action"] for node in nodes),
            np.repeat(np.arange(len(nodes)), np.array(list(map(len, edges)), np.int64)),
            Coded(labels.items, labels.codes[written.codes]),
            list(chain.from_iterable(own.values() for own in edges)),
        )

    def __len__(self) -> int:
        return len(self.node_actions)

    def action(self, node: int = 0) -> Name:
        """Give the action that a node takes.

        Args:
            node: By default the first, in which a run begins.
        """
        return self.actions[int(self.node_actions[self._checked(node)])]

    def next(self, node: int, observation: Observation) -> int:
        """Give the node that follows.

        Args:
            node: The one whose action has just been taken.
            observation: What was then observed, or its label.
        """
        seen = np.array([self.observations.index(observation)])
        return int(self.successors(np.array([self._checked(node)]), seen)[0])

    def successors(self, nodes: Array, observations: Array) -> Array:
        """Do as `next` for many nodes at once.

        Args:
            nodes: The nodes.
            observations: For each, the index of an observation.
        """
        edges = find_pairs(self.offsets, self.edge_observations, nodes, observations)
        if not len(self.edge_targets):
            return nodes
        return np.where(edges < 0, nodes, self.edge_targets[edges])

    def over(self, actions: Sequence[Name], observations: Observations) -> Controller:
        """Give the same controller in the terms of a model, which are matched by name.

        Args:
            actions: The model's actions. They must include all that the nodes take.
            observations: The model's observations. It may lack some of the controller's, or have
                others. Both at once is refused, as the sign of a misspelling or of another model.
        """
        if observations is self.observations and actions is self.actions:
            return self
        node_actions = np.array(Names(actions).indices_of(self.actions))[self.node_actions]
        if (node_actions < 0).any():
            node = int(node_actions.argmin())
            raise input_error(
                f"node {node} of the controller takes {quote(self.action(node))}, "
                "but the model has no such action",
                remedy=suggest(self.action(node), actions),
            )
        indices = np.array(list(map(observations.find, self.observations)), np.int64)
        seen = indices[self.edge_observations]
        unmatched = np.setdiff1d(np.arange(len(observations)), indices)
        if (seen < 0).any() and len(unmatched):
            label = self.observations.labels[self.edge_observations[seen.argmin()]]
            raise input_error(
                f"the controller has an edge for {quote(label)}, "
                "but the model has no such observation",
                remedy=suggest(label, [observations.labels[index] for index in unmatched]),
            )
        kept = seen >= 0
        edges = owners_of(self.offsets)[kept], seen[kept], self.edge_targets[kept]
        return _in_order(tuple(actions), observations, node_actions, *edges)

    def _checked(self, node: int) -> int:
        if not (isinstance(node, int | np.integer) and 0 <= node < len(self)):
            remedy = f"The nodes are numbered from 0 to {len(self) - 1}."
            raise input_error(f"there is no node {quote(node)}", remedy=remedy)
        return int(node)

    def __repr__(self) -> str:
        return f"<Controller: {counted(len(self), 'node')}, at first {self.action()!r}>"


def controller_of(
    actions: Coded, sources: Array, observations: Coded, targets: Sequence[Any]
) -> Controller:
    """Make a controller of what a user or a file gives, and check it.

    Args:
        actions: The action of each node.
        sources: The node that each edge leaves. The edges may come in any order.
        observations: The observation of each edge.
        targets: The node to which each edge leads.
    """
    n_nodes = len(actions.codes)
    if not n_nodes:
        raise input_error("a controller needs at least one node", remedy=_FORM_OF_A_NODE)
    are_plain = set(map(type, targets)) <= {int}
    if not (are_plain and min(targets, default=0) >= 0 and max(targets, default=0) < n_nodes):
        for source, target in zip(sources.tolist(), targets, strict=True):
            is_integer = isinstance(target, int | np.integer) and not isinstance(target, bool)
            if not (is_integer and 0 <= target < n_nodes):
                raise input_error(
                    f"node {source} leads to {quote(target)}, which is not a node",
                    remedy=f"The nodes are numbered from 0 to {n_nodes - 1}.",
                )
    edges = sources, observations.codes, np.array(targets, np.int64)
    known = Observations(tuple(observations.items))
    return _in_order(tuple(actions.items), known, actions.codes, *edges)


def _in_order(
    actions: tuple[Name, ...],
    observations: Observations,
    node_actions: Array,
    sources: Array,
    seen: Array,
    targets: Array,
) -> Controller:
    """The controller with these edges, sorted by node and then by observation."""
    keys = sources.astype(np.int64) * len(observations) + seen
    order = np.argsort(keys, kind="stable")
    repeats = order[1:][np.diff(keys[order]) == 0]
    if len(repeats):
        label = observations.labels[seen[repeats[0]]]
        raise input_error(f"node {sources[repeats[0]]} has two edges for {quote(label)}")
    offsets = offsets_of(np.bincount(sources, minlength=len(node_actions)))
    return Controller(actions, observations, node_actions, offsets, seen[order], targets[order])


def _edges_of(node: Any, number: int) -> Mapping[Any, Any]:
    """Check the form of a node that `from_nodes` was given, and return its `next`."""
    if not (
        isinstance(node, Mapping)
        and node.keys() <= {"node", "action", "next"}
        and isinstance(node.get("action"), str | int)
        and isinstance(node.get("next", {}), Mapping)
    ):
        raise input_error(f"node {number} is not of the right form", remedy=_FORM_OF_A_NODE)
    if node.get("node", number) != number:
        message = f"node {quote(node['node'])} stands in the place of node {number}"
        raise input_error(message, remedy="List the nodes in order from 0.")
    edges: Mapping[Any, Any] = node.get("next", {})
    return edges
