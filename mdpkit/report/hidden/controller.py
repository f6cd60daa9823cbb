"""A controller as JSON, as rows, and as a table for people to read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from mdpkit.base.arrays import Array, lengths_of, offsets_of, ranges
from mdpkit.base.batches import ROWS_AT_ONCE, Batch, json_rows, row_ranges
from mdpkit.base.columns import Coded, Column, Numbers
from mdpkit.base.names import Names
from mdpkit.base.nested_columns import Keyed
from mdpkit.base.text import counted, shorten
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.records import choices_by_action
from mdpkit.report.grid import Cell, RightAligned, write_cells
from mdpkit.report.records import for_json
from mdpkit.saved.controllers import EDGE_COLUMNS

_MOST_SHOWN_WHOLE = 20
_SHOWN_OF_LONG_TABLE = 10
_WIDTH_OF_EDGES = 70


def controller_data(controller: Controller) -> dict[str, Any]:
    """Return the key `controller` of a JSON result, and those that explain its names."""
    data: dict[str, Any] = {"actions": Names(controller.actions).names}
    if choices := choices_by_action(controller.actions):
        data["action_choices"] = choices
    data["observations"] = for_json(list(controller.observations))
    return data | {"controller": json_rows(_node_records(controller))}


def _node_records(controller: Controller) -> Iterator[Batch]:
    for nodes, counts in _runs_of_nodes(controller):
        edges = ranges(controller.offsets[nodes], counts)
        seen = Coded(controller.observations.labels, controller.edge_observations[edges])
        columns: dict[str, Column] = {
            "node": Numbers(nodes),
            "action": _actions(controller, nodes),
            "next": Keyed(seen, Numbers(controller.edge_targets[edges]), offsets_of(counts)),
        }
        yield Batch(columns, len(nodes))


def edge_rows(controller: Controller) -> Iterator[Batch]:
    """Yield a row for each edge, and for each node that has none."""
    labels = [*controller.observations.labels, None]
    for nodes, counts in _runs_of_nodes(controller):
        sources = np.repeat(nodes, np.maximum(counts, 1))
        is_edge = np.repeat(counts > 0, np.maximum(counts, 1))
        edges = ranges(controller.offsets[nodes], counts)
        seen, targets = np.full(len(sources), len(labels) - 1), np.full(len(sources), -1)
        seen[is_edge] = controller.edge_observations[edges]
        targets[is_edge] = controller.edge_targets[edges]
        next_nodes = Numbers(targets) if is_edge.all() else Coded.of(targets, _nodes_or_none)
        columns = Numbers(sources), _actions(controller, sources), Coded(labels, seen), next_nodes
        yield Batch(dict(zip(EDGE_COLUMNS, columns, strict=True)), len(sources))


def _nodes_or_none(targets: Array) -> list[int | None]:
    return [None if target < 0 else target for target in targets.tolist()]


def _runs_of_nodes(controller: Controller) -> Iterator[tuple[Array, Array]]:
    """Yield the nodes of each batch, and how many edges each of them has."""
    counts = lengths_of(controller.offsets)
    size = max(1, ROWS_AT_ONCE // max(1, int(counts.mean())))
    return ((nodes, counts[nodes]) for nodes in row_ranges(len(controller), size))


def _actions(controller: Controller, nodes: Array) -> Coded:
    return Coded(Names(controller.actions).names, controller.node_actions).at(nodes)


def write_nodes(controller: Controller, out: TextIO, most: int | None, *, is_whole: bool) -> None:
    """Write a row for each of the first `most` nodes. Unless it `is_whole`, long rows are cut."""
    n_nodes = len(controller)
    if most is None:
        most = n_nodes if is_whole or n_nodes <= _MOST_SHOWN_WHOLE else _SHOWN_OF_LONG_TABLE

    def cells(node: int) -> list[Cell]:
        edges = _edges_text(controller, node)
        return [
            ("node", RightAligned(node)),
            ("action", str(controller.action(node))),
            ("observation -> next node", edges if is_whole else shorten(edges, _WIDTH_OF_EDGES)),
        ]

    out.write(f"The controller has {counted(n_nodes, 'node')}, and starts in node 0.\n")
    write_cells(list(map(cells, range(min(most, n_nodes)))), out, total=n_nodes)


def _edges_text(controller: Controller, node: int) -> str:
    """Say where a node leads, as in `heard=0 -> 1; heard=1 -> 2`."""
    own = slice(*controller.offsets[node : node + 2])
    by_target = defaultdict(list)
    for seen, target in zip(
        controller.edge_observations[own].tolist(),
        controller.edge_targets[own].tolist(),
        strict=True,
    ):
        by_target[target].append(controller.observations.labels[seen])
    return "; ".join(f"{' or '.join(seen)} -> {target}" for target, seen in by_target.items())
