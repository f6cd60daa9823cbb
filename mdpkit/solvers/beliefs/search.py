"""The search for both bounds, a round at a time. It proposes, and `proof` proves.

A round first dives, which adds beliefs. Then comes the upkeep: every belief is improved once more,
the upper bound is swept over its links, and the plans are closed into a controller. The dives get
about as much work as the last upkeep took, so the rounds grow geometrically.
"""

import math
from collections.abc import Callable

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of, ranges
from mdpkit.solvers.beliefs.dives import DIVE, Dive, improve_nodes
from mdpkit.solvers.beliefs.dynamics import Dynamics, Layout
from mdpkit.solvers.beliefs.newton import settle_upper
from mdpkit.solvers.beliefs.plans import PlanKeeper
from mdpkit.solvers.beliefs.running import Runner
from mdpkit.solvers.beliefs.store import (
    CHOICES,
    ENTRIES,
    FETCHES,
    IN_VAIN,
    NODES,
    ROWS,
    SLOTS,
    WORK,
    Store,
)
from mdpkit.solvers.beliefs.upper import back_up_corners, sweep_links

# These were tuned on the benchmark `pomdp-sarsop`. Shares are of the gap at the start.
_DIVE_SHARE = 0.25
"""A dive ends where the discounted gap is below this."""
_HORIZON_SHARE = 0.05
"""The same under a horizon. A belief is then of no use at any other time, so dives go deep."""
_ROUGH_SHARE = 0.007
"""Rounded beliefs, and unfinished sweeps and linear solves, may each cost about this much."""
_GAIN_SHARE = 0.02
"""The plans that are not worth adding may cost this much."""

_MOST_NEW_NODES = 20
_DIVING = 0.8
"""The work for dives, as a multiple of that for the upkeep."""
_MOST_SWEEPS = 50
_MOST_SOLVER_STEPS = 30
_MOST_FINISHING_STEPS = 300
_MOST_SLOTS_FOR_ALL_CORNERS = 300_000
_MOST_DIVES = 200_000
_MOST_WORK_FOR_CORNERS = 3e9
_MOST_CORNER_SWEEPS = 200
"""A periodic model near discount 1 would need very many. Policy iteration then does the rest."""
_WORK_AT_ONCE = 1e5, 3e7
"""The least and the most work between two looks at the clock."""
_STEPS_PER_FETCH = 25
"""Fetching a belief takes as long as 5 to 70 steps, by how much of the search the cache holds."""


class Search:
    """Both bounds at the start, in rewards, and the means to bring them together.

    Args:
        layout: The model.
        corners: For each pair, a bound on its Q value that is no less than its own backup.
        run: Runs a kernel.
        pause: Is told the effort so far every now and then, and says whether to stop.

    Attributes:
        n_idle_rounds: How many of the latest rounds found no belief and hardly lowered the gap.
            Each doubles the dives of the next, since a rare observation may be what matters.
    """

    def __init__(
        self, layout: Layout, corners: Array, run: Runner, pause: Callable[[int], bool]
    ) -> None:
        self._layout, self._model, self._run, self._pause = layout, layout.dynamics, run, pause
        self._duration = float(layout.durations.max())
        self._n_first_actions = int(np.diff(self._model.blocks["moves"])[layout.start_block])
        self.store = Store(layout, corners)
        self.keeper = PlanKeeper(layout, self.store, run, self._must_stop)
        self.n_idle_rounds = 0
        self._linked_corners = _worth_linking(layout)
        self._rounds_to_skip = self._last_skipped = 0
        self._root = self._add_root()
        self._dive = Dive(self._root, 0.0, 0, 0, 1.0, 0.0)
        self._improve(np.array([self._root]))
        self._inform_corners()
        self._first_gap, self._upkeep = max(self.gap, np.finfo(float).tiny), 0

    def _add_root(self) -> int:
        """The start is kept exactly. Its bounds are unknown, so each action will get a row."""
        store, start, n_actions = self.store, self._layout.start, self._n_first_actions
        root, first, choices = (int(store.used[kind]) for kind in (NODES, ENTRIES, CHOICES))
        store.reserve({NODES: 1, ENTRIES: len(start), CHOICES: n_actions})
        graph, node = store.graph, store.graph.nodes[root]
        graph.entries[first : first + len(start)] = start
        node["block"], node["entries"] = self._layout.start_block, first
        node["end"], node["choices"] = first + len(start), choices
        node["is_visited"], node["plan"] = 1, -1
        graph.choices[choices : choices + n_actions] = (-1, np.inf)
        return root

    def _must_stop(self) -> bool:
        return self._pause(self.effort)

    @property
    def work(self) -> int:
        """The steps so far. Each is about one arithmetic operation with its reads."""
        return int(self.store.used[WORK])

    @property
    def effort(self) -> int:
        """The work and the waits for memory, in steps. It stands for the time, and repeats."""
        return self.work + _STEPS_PER_FETCH * int(self.store.used[FETCHES])

    @property
    def start_rows(self) -> Array:
        first = self.store.graph.nodes[self._root]["choices"]
        return np.asarray(self.store.graph.choices["row"][first : first + self._n_first_actions])

    @property
    def first_plan(self) -> int:
        return int(self.store.graph.nodes[self._root]["plan"])

    @property
    def upper(self) -> float:
        return float(self.store.graph.rows["upper"][self.start_rows].max())

    @property
    def lower(self) -> float:
        plans, start = self.store.plans, self._layout.start
        values = plans.values[plans.plans[self.first_plan]["values"] + start["state"]]
        return float((start["probability"] * values).sum())

    @property
    def gap(self) -> float:
        return self.upper - self.lower

    def _inform_corners(self) -> None:
        """Bring the corners down towards the fast informed bound."""
        store, began = self.store, self.work
        corners, parts = store.graph.corners, (self._model, store.graph, store.scratch)
        if self._layout.has_horizon:
            self._run(back_up_corners, *parts, corners)
        backed, later_steps = corners.copy(), _fewest_later_steps(self._model)
        for _ in range(0 if self._layout.has_horizon else _MOST_CORNER_SWEEPS):
            if self._must_stop():
                break
            self._run(back_up_corners, *parts, backed)
            falls = np.maximum(corners - backed, 0)
            # What all of them fall by, they would go on falling by at every step to come.
            corners -= falls + falls.min() * later_steps
            is_settled = np.ptp(falls) * self._duration <= _ROUGH_SHARE * max(self.gap, 0)
            if is_settled or self.work - began > _MOST_WORK_FOR_CORNERS:
                break
        store.graph.rows["upper"][: len(corners)] = corners
        self._publish_corners()
        self._improve(np.array([self._root]))

    def _publish_corners(self) -> None:
        """Let the interpolations use the corners' newest bounds.

        Every row's drop is then found afresh. With an old one, a bound would come out too low.
        """
        graph = self.store.graph
        rows = graph.rows[: graph.used[ROWS]]
        graph.corners[:] = rows["upper"][: len(graph.corners)]
        firsts = graph.nodes["entries"][rows["node"]]
        lengths = graph.nodes["end"][rows["node"]] - firsts
        entries = graph.entries[ranges(firsts, lengths)]
        pairs = np.repeat(self._model.moves["pairs"][rows["move"]], lengths) + entries["state"]
        terms = entries["probability"] * graph.corners[pairs]
        rows["corner"] = np.add.reduceat(terms, offsets_of(lengths)[:-1])
        graph.drops[: len(rows)] = np.maximum(rows["corner"] - rows["upper"], 0)

    def _improve(self, nodes: Array, most_work: float = math.inf, aim: float = -math.inf) -> None:
        store, (least, most) = self.store, _WORK_AT_ONCE
        while len(nodes) and self.work < most_work:
            store.make_room()
            limit = int(min(most_work, self.work + min(most, least + self.work / 20)))
            parts = self._model, store.graph, store.plans, store.scratch
            nodes = nodes[self._run(improve_nodes, *parts, self._dive, nodes, limit) :]
            if self._must_stop() or (aim > -math.inf and self.gap <= aim):
                return

    def advance(self, aim: float) -> None:
        """Make one round, unless the gap comes down to the aim first, or it is time to stop."""
        began, gap, upper, n_nodes = self.work, self.gap, self.upper, self.store.used[NODES]
        self._dive = self._dive_for(gap)
        self.store.used[IN_VAIN] = 0
        for_dives = _DIVING * self._upkeep * 2**self.n_idle_rounds + 1
        self._improve(np.full(_MOST_DIVES, DIVE), self.work + for_dives, aim)
        if self.gap <= aim or self._must_stop():
            return
        dived = self.work
        self._keep_up(gap, aim)
        self._upkeep = self.work - dived
        self._settle_upper(gap, upper - self.upper, self.work - began)
        is_idle = self.store.used[NODES] == n_nodes and self.gap > gap * (1 - 0.1 / self._duration)
        self.n_idle_rounds = self.n_idle_rounds + 1 if is_idle else 0

    def finish(self, must_stop: Callable[[], bool]) -> None:
        """After an early stop, value the first plan afresh. It may earn far more than it claims."""
        accuracy = _ROUGH_SHARE * self.gap
        self.keeper.revalue(self.first_plan, accuracy, _MOST_FINISHING_STEPS, must_stop)

    def _dive_for(self, gap: float) -> Dive:
        # What rounding a belief drops is valued by the corners, at about the first gap.
        resolution = _ROUGH_SHARE * min(gap / self._first_gap, 1) / self._duration
        has_horizon = self._layout.has_horizon
        return Dive(
            root=self._root,
            gap=gap * (_HORIZON_SHARE if has_horizon else _DIVE_SHARE),
            most_new=len(self.store.scratch.path) if has_horizon else _MOST_NEW_NODES,
            patience=(2 + int(self.store.used[NODES]) // 16) << self.n_idle_rounds,
            resolution=2.0 ** math.floor(math.log2(max(resolution, 1e-13))),
            least_gain=_GAIN_SHARE * gap / self._duration,
        )

    def _keep_up(self, gap: float, aim: float) -> None:
        store, n_corners = self.store, self._model.blocks["states"][-1]
        self._publish_corners()
        store.graph.slots["seen"][: store.used[SLOTS]] = 0
        newest_first = np.arange(store.used[NODES] - 1, n_corners - 1, -1)
        corners = np.union1d(self._linked_corners, self.keeper.visited)
        self._improve(np.append(newest_first, corners[corners < n_corners][::-1]))
        if not self._must_stop():
            enough = _ROUGH_SHARE * gap / self._duration / 2
            self._run(sweep_links, store.graph, self._model.discount, enough, _MOST_SWEEPS)
        if self.gap > aim and not self._must_stop():
            self.keeper.close(_ROUGH_SHARE * gap, _MOST_SOLVER_STEPS, self._must_stop)

    def _settle_upper(self, gap: float, gained: float, work: int) -> None:
        """Try policy iteration on the upper bound, and less often if the round did better."""
        self._rounds_to_skip -= 1
        if self._layout.has_horizon or self._rounds_to_skip >= 0 or self._must_stop():
            return
        began, upper = self.work, self.upper
        parts = self._model, self.store, self._run
        settle_upper(*parts, _ROUGH_SHARE * gap, _MOST_SOLVER_STEPS, self._must_stop)
        self._publish_corners()
        has_paid = (upper - self.upper) * work >= gained * (self.work - began)
        self._rounds_to_skip = self._last_skipped = 0 if has_paid else 2 * self._last_skipped + 2


def _fewest_later_steps(model: Dynamics) -> float:
    """The least that the steps after the first can count, discounted, given that a run may stop."""
    pairs, n_pairs = owners_of(model.pairs["steps"]), len(model.pairs) - 1
    going_on = np.bincount(pairs, model.steps["probability"], n_pairs)
    factor = model.discount * min(float(going_on.min()), 1.0)
    return factor / (1 - factor) if factor < 1 else math.inf


def _worth_linking(layout: Layout) -> Array:
    """The corners whose bounds may use the other beliefs, even if no dive comes to them.

    In a large model, those are left out from which no step is random, and so leads only to corners.
    """
    model, states = layout.dynamics, layout.pair_states
    blocks = model.blocks[model.moves["block"][layout.pair_moves]]
    is_later = blocks["states"] != model.blocks["states"][layout.start_block]
    n_slots = blocks["most_branches"].sum() * np.diff(model.blocks["moves"]).max()
    is_random = np.diff(model.pairs["steps"]) > 1
    return np.unique(states[is_later & (is_random | (n_slots <= _MOST_SLOTS_FOR_ALL_CORNERS))])
