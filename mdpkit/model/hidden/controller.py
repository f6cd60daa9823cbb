"""A finite controller: the policy of a POMDP, which needs no belief and no model to follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted, quote, suggest
from mdpkit.model.pairs import find_pairs
from mdpkit.model.states import Name, state_label

Observation = Name | Mapping[str, Any] | None
"""A name; or in the rule form, each observed value by its name. Nothing is None, or is `{}`."""

NOTHING = "nothing observed"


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

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of an observation or of its label. Raises `SpecError` if there is none."""
        index = self._indices.get(_key(value))
        if index is None:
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
        return np.where(edges < 0, nodes, np.append(self.edge_targets, 0)[edges])

    def _checked(self, node: int) -> int:
        if not (isinstance(node, int | np.integer) and 0 <= node < len(self)):
            remedy = f"The nodes are numbered from 0 to {len(self) - 1}."
            raise input_error(f"there is no node {quote(node)}", remedy=remedy)
        return int(node)

    def __repr__(self) -> str:
        return f"<Controller: {counted(len(self), 'node')}, at first {self.action()!r}>"
