"""What the search has found, in tables of records that compiled code can fill.

The upper bound lives on a graph of beliefs. A *node* is a belief, and a *row* is one of its actions
with a bound on its Q value. An *edge* is an observation after a row. For each action that can
follow, the edge has a *slot*: the bound on that action's Q value at the belief which the edge leads
to, as an interpolation between one other row, its *link*, and the corners. The first nodes and rows
are those corners: the beliefs that are sure of a state, with a row for each pair.

The lower bound lives in *plans*. Each has an action, a plan to follow each observation, and a value
for each state of its block, which is at most what it earns. Those in a block's *table* are active.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of, ranges
from mdpkit.solvers.beliefs.dynamics import ENTRY, Layout, records


def _record(integers: str, floats: str = "") -> np.dtype[np.void]:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields)


NODE = _record("block entries end choices hash next_in_bucket is_visited plan seen")
"""`seen` here and below is how much of a table or a list has been searched."""
CHOICE = _record("row", "upper")
"""An action of a node. Its row is -1 until it has been worth evaluating."""
ROW = _record("node move edges end", "reward upper corner lower")
"""`corner` is the bound that the corners alone give."""
EDGE = _record("branch slots end top child plan seen", "mass upper lower")
SLOT = _record("link seen", "ratio corner")
SEGMENT = _record("start count capacity columns")
"""A list within a larger array. A table also has its values, state after state, from `columns`."""
MEMBER = _record("row entries end state", "inverse")
"""A row in the list of its move, with its belief, the likeliest state and 1 over its chance."""
PLAN = _record("move values links owner column")
"""`owner` is the node for which it was made, and `column` is its place in the table, or -1."""

# What `used` counts. The first are the tables that grow.
NODES, ENTRIES, CHOICES, ROWS, EDGES, SLOTS, MEMBERS, PLANS, VALUES, LINKS, ACTIVE, CELLS = range(
    12
)
N_GROWING = 12
WORK, FETCHES = 12, 13
"""The steps so far, and how often one had to fetch a belief from anywhere in memory."""
SEED, IN_VAIN = 14, 15
"""The state of the random numbers, and the latest dives that added no node."""

N_BUCKETS = 2**17
LONGEST_DIVE = 2_000


class Graph(NamedTuple):
    """`corners` has the bound for each pair, and `drops` has each row's `corner - upper`."""

    nodes: Array
    entries: Array
    choices: Array
    rows: Array
    drops: Array
    edges: Array
    slots: Array
    lists: Array
    members: Array
    buckets: Array
    corners: Array
    used: Array
    limits: Array


class Plans(NamedTuple):
    """`defaults` has for each branch the plan to follow where a belief rules that branch out."""

    plans: Array
    values: Array
    links: Array
    tables: Array
    active: Array
    cells: Array
    defaults: Array
    used: Array


class Scratch(NamedTuple):
    """Room to work in. `weights` and `dense` are all 0 between uses."""

    weights: Array
    ends: Array
    following: Array
    dense: Array
    scores: Array
    is_fresh: Array
    path: Array


_FIELDS = {
    NODES: ("nodes",),
    ENTRIES: ("entries",),
    CHOICES: ("choices",),
    ROWS: ("rows", "drops"),
    EDGES: ("edges",),
    SLOTS: ("slots",),
    MEMBERS: ("members",),
    PLANS: ("plans",),
    VALUES: ("values",),
    LINKS: ("links",),
    ACTIVE: ("active",),
    CELLS: ("cells",),
}
FIRST_CAPACITY = 8
"""That of a list or a table. One that is full moves to a place of twice the size."""
_MOVING = (MEMBERS, ACTIVE, CELLS)
_SCORES_AT_ONCE = 512


class Store:
    """The tables of one search, which begin with the corners at these bounds."""

    def __init__(self, layout: Layout, corners: Array) -> None:
        model = layout.dynamics
        blocks, moves = model.blocks, model.moves
        state_blocks = owners_of(blocks["states"])
        states = np.arange(len(state_blocks))
        local = states - blocks["states"][state_blocks]
        counts = np.diff(blocks["moves"])[state_blocks]
        own_pairs = moves["pairs"][ranges(blocks["moves"][state_blocks], counts)]
        own_pairs += np.repeat(local, counts)
        nodes = records(NODE, block=state_blocks, entries=states, end=states + 1)
        nodes["choices"], nodes["plan"] = offsets_of(counts)[:-1], -1
        rows = records(ROW, node=layout.pair_states, move=layout.pair_moves, upper=corners)
        rows["reward"], rows["corner"], rows["edges"] = model.pairs["reward"][:-1], corners, -1

        self.used = used = np.zeros(IN_VAIN + 1, np.int64)
        used[[NODES, ENTRIES]], used[[CHOICES, ROWS]], used[SEED] = len(states), len(rows), 1
        self.graph = Graph(
            nodes=nodes,
            entries=records(ENTRY, state=local, probability=np.ones(len(states))),
            choices=records(CHOICE, row=own_pairs, upper=corners[own_pairs]),
            rows=rows,
            drops=np.zeros(len(rows)),
            edges=np.zeros(0, EDGE),
            slots=np.zeros(0, SLOT),
            lists=np.zeros(len(moves) - 1, SEGMENT),
            members=np.zeros(0, MEMBER),
            buckets=np.zeros(N_BUCKETS, np.int64),
            corners=corners.copy(),
            used=used,
            limits=np.zeros(N_GROWING, np.int64),
        )
        integers, floats = np.zeros(0, np.int64), np.zeros(0)
        tables, defaults = (
            np.zeros(len(blocks) - 1, SEGMENT),
            np.zeros(len(model.branches), np.int64),
        )
        self.plans = Plans(
            np.zeros(0, PLAN), floats, integers, tables, integers, floats, defaults, used
        )

        width, n_actions = int(blocks["size"].max()), int(counts.max())
        n_branches = int(blocks["most_branches"].max())
        n_signals = np.diff(model.arrivals["signals"][moves["arrivals"]]).max()
        self.scratch = Scratch(
            weights=np.zeros(np.diff(moves["arrivals"]).max()),
            ends=np.zeros(n_branches, np.int64),
            following=np.zeros(n_signals, ENTRY),
            dense=np.zeros(width),
            scores=np.zeros(_SCORES_AT_ONCE),
            is_fresh=np.zeros(n_actions, np.int64),
            path=np.zeros(LONGEST_DIVE + layout.block_times.max(), np.int64),
        )
        n_edges, first = n_actions * n_branches, FIRST_CAPACITY
        self._margins = {NODES: 1, ENTRIES: width, CHOICES: n_actions, ROWS: n_actions}
        self._margins |= {EDGES: n_edges, SLOTS: n_edges * n_actions, MEMBERS: first * n_actions}
        self._margins |= {
            PLANS: 1,
            VALUES: width,
            LINKS: n_branches,
            ACTIVE: first,
            CELLS: first * width,
        }
        """The most that one step of the search can add to each table, besides moving lists."""
        self.make_room()

    def reserve(self, counts: Mapping[int, int]) -> None:
        """Count this many more records of some tables as used, for the caller to fill."""
        for kind, count in counts.items():
            self.used[kind] += count
        self.make_room()

    def make_room(self) -> None:
        """Grow the tables that are nearly full, and set the limits at which kernels must stop."""
        for kind, names in _FIELDS.items():
            holder = "graph" if kind < PLANS else "plans"
            # A step can move every list to a place of twice its size.
            factor, used = 3 if kind in _MOVING else 1, int(self.used[kind])
            margin = self._margins[kind]
            for name in names:
                table = getattr(getattr(self, holder), name)
                if len(table) < factor * (used + used // 4) + 4 * margin:
                    larger = np.zeros(factor * 2 * used + 32 * margin, table.dtype)
                    larger[: min(used, len(table))], table = table[:used], larger
                    setattr(self, holder, getattr(self, holder)._replace(**{name: table}))
            self.graph.limits[kind] = (len(table) - 2 * margin) // factor

    @property
    def n_bytes(self) -> int:
        """The memory that is in use."""
        tables = self.graph._asdict() | self.plans._asdict()
        sizes = (self.used[kind] * tables[names[0]].itemsize for kind, names in _FIELDS.items())
        return int(sum(sizes))
