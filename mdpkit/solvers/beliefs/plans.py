"""Work on all the plans at once: the first ones, policy iteration, and dropping the unused.

A backup at a belief looks one step further, and so gains slowly if the discount is near 1. But the
best plans, each linked to the newest plans of the beliefs that follow it, form a closed controller.
Its values are the solution of a linear system, and they look ahead for ever.
"""

from collections.abc import Callable

import numpy as np

from mdpkit.base.arrays import Array, max_abs, offsets_of, owners_of, ranges
from mdpkit.base.digraph import reachable
from mdpkit.solvers.beliefs.dynamics import Layout, records
from mdpkit.solvers.beliefs.lower import choose_plans, look_ahead
from mdpkit.solvers.beliefs.running import Runner
from mdpkit.solvers.beliefs.store import (
    ACTIVE,
    CELLS,
    EDGES,
    LINKS,
    NODES,
    PLAN,
    PLANS,
    VALUES,
    Store,
)
from mdpkit.solvers.linear.bicgstab import bicgstab_run

_NO_OWNER = -1


class PlanKeeper:
    """Changes a store's plans between the dives. The first ones ignore all observations."""

    def __init__(
        self, layout: Layout, store: Store, run: Runner, must_stop: Callable[[], bool]
    ) -> None:
        self._layout, self._store, self._run = layout, store, run
        model = self._model = layout.dynamics
        self._n_branches = np.diff(model.moves["branches"])
        n_actions = np.diff(model.blocks["moves"])
        moves = np.arange(len(self._n_branches))
        ranks = (moves - model.blocks["moves"][model.moves["block"][:-1]])[
            owners_of(model.moves["branches"])
        ]
        blocks = model.branches["block"]
        following = model.blocks["moves"][blocks] + np.minimum(ranks, n_actions[blocks] - 1)
        store.plans.defaults[:] = following
        worst = float(model.pairs["reward"].min()) * layout.durations[model.moves["block"][:-1]]
        guess = np.repeat(np.minimum(worst, 0), self._sizes(moves))
        self._append(moves, np.full(len(moves), _NO_OWNER), following, np.zeros(len(guess)))
        self._evaluate(0, 1e-9 * layout.reward_size, 300, must_stop, fallback=guess)
        self._activate(moves)
        self._n_collected = len(moves)

    @property
    def plans(self) -> Array:
        """The records of all the plans."""
        return self._store.plans.plans[: self._store.used[PLANS]]

    @property
    def visited(self) -> Array:
        """The nodes that have a plan. The last of a dive that was broken off has none yet."""
        nodes = self._store.graph.nodes[: self._store.used[NODES]]
        return np.flatnonzero((nodes["is_visited"] != 0) & (nodes["plan"] >= 0))

    @property
    def _best(self) -> Array:
        """The plans that are the best at some node."""
        return np.unique(self._store.graph.nodes["plan"][self.visited])

    def _sizes(self, moves: Array) -> Array:
        return np.asarray(self._model.blocks["size"][self._model.moves["block"][moves]])

    def links_of(self, plans: Array) -> Array:
        """The plans that follow each of these, one after another."""
        return self._store.plans.links[ranges(plans["links"], self._n_branches[plans["move"]])]

    def values_of(self, plans: Array) -> Array:
        """The values of each of these plans, one after another."""
        return self._store.plans.values[ranges(plans["values"], self._sizes(plans["move"]))]

    def following_from(self, first: Array) -> Array:
        """Whether each plan is one of these, or can follow one."""
        offsets = offsets_of(self._n_branches[self.plans["move"]])
        return reachable(self.links_of(self.plans), offsets, first)

    # Policy iteration

    def close(self, accuracy: float, most_steps: int, must_stop: Callable[[], bool]) -> None:
        """Add the closed controller of the nodes' plans, and keep whichever plans are then best."""
        self._choose()
        links = self._newest(self._best)[self.links_of(self.plans)]
        self._add_evaluated(self._best, links, accuracy, most_steps, must_stop)

    def revalue(
        self, plan: int, accuracy: float, most_steps: int, must_stop: Callable[[], bool]
    ) -> None:
        """Raise the values of a plan, and of those that follow it, to nearly what they earn."""
        links = self.links_of(self.plans)
        self._add_evaluated(np.array([plan]), links, accuracy, most_steps, must_stop, is_last=True)

    def _add_evaluated(
        self,
        sources: Array,
        links: Array,
        accuracy: float,
        most_steps: int,
        must_stop: Callable[[], bool],
        is_last: bool = False,
    ) -> None:
        """Add copies of some plans and of all that follow them by these links, and value those.

        Unless this is the last change, the plans that belong to no node are not copied, and an
        evaluation that was stopped is not used.
        """
        plans, first, best = self.plans, len(self.plans), self._best
        offsets = offsets_of(self._n_branches[plans["move"]])
        may_copy = is_last | (plans["owner"] != _NO_OWNER)
        closed = np.flatnonzero(reachable(links, offsets, sources) & may_copy)
        if not len(closed):
            return
        closed = closed[np.argsort(plans["move"][closed], kind="stable")]  # And so by time.
        copy_of = np.arange(first)
        copy_of[closed] = first + np.arange(len(closed))
        own, own_links = plans[closed], links[ranges(offsets[closed], np.diff(offsets)[closed])]
        self._append(own["move"], own["owner"], copy_of[own_links], self.values_of(own))
        is_finite = self._evaluate(first, accuracy, most_steps, must_stop)
        if is_finite and (is_last or not must_stop()):
            self._activate(np.append(best, copy_of[closed]))
            self._choose()
        self.collect()

    def _newest(self, best: Array) -> Array:
        """For each plan, the one that stands for it now.

        That is the last which was made for its node in this round, even if a neighbour's has since
        become better there: the plans that look furthest ahead may only put a decision off.
        """
        owners, nodes = self.plans["owner"], self._store.graph.nodes
        recent = np.arange(self._n_collected, len(owners))
        by_node = nodes["plan"][: self._store.used[NODES]].copy()
        by_node[owners[recent]] = recent
        newest = np.where(owners == _NO_OWNER, np.arange(len(owners)), by_node[owners])
        newest[best] = best
        return newest

    def _evaluate(
        self,
        first: int,
        accuracy: float,
        most_steps: int,
        must_stop: Callable[[], bool],
        fallback: Array | None = None,
    ) -> bool:
        """Set the values of the plans from `first` on to nearly what they earn, and never more."""
        store, own = self._store, self.plans[first:]
        sizes, blocks = self._sizes(own["move"]), self._model.moves["block"][own["move"]]
        new = slice(int(own["values"][0]), int(store.used[VALUES]))
        rewards = self._model.pairs["reward"][
            ranges(self._model.moves["pairs"][own["move"]], sizes)
        ]
        values, onward = store.plans.values, np.zeros(new.stop)

        def ahead(source: Array, low: int = first, high: int = len(self.plans)) -> Array:
            self._run(
                look_ahead, self._model, store.plans, store.scratch, low, high, source, onward
            )
            return onward[new]

        if self._layout.has_horizon:  # The plans are in order of time.
            starts = np.flatnonzero(np.diff(self._layout.block_times[blocks], prepend=-1))
            ends, offsets = np.append(starts[1:], len(own)), offsets_of(sizes)
            for low, high in zip(starts[::-1].tolist(), ends[::-1].tolist(), strict=True):
                now = slice(offsets[low], offsets[high])
                values[new][now] = rewards[now] + ahead(values, first + low, first + high)[now]
            return True

        direction = np.zeros(new.stop)

        def among_new(change: Array) -> Array:
            direction[new] = change
            return ahead(direction).copy()

        duration = float(self._layout.durations.max())
        for _ in range(2):
            residual = rewards + ahead(values) - values[new]
            size = max_abs(residual)
            if size * duration <= accuracy:
                break
            reduction = max(accuracy / (size * duration), 1e-10)
            values[new] += size * bicgstab_run(
                among_new, residual / size, reduction, most_steps, must_stop
            )
        else:
            residual = rewards + ahead(values) - values[new]
        # Lowering all of them by this much leaves each one below its backup.
        values[new] += min(float(residual.min()), 0.0) * duration
        is_finite = bool(np.isfinite(values[new]).all())
        if fallback is not None:
            values[new] = np.maximum(values[new], fallback) if is_finite else fallback
        return is_finite

    # The tables

    def _append(self, moves: Array, owners: Array, links: Array, values: Array) -> None:
        """Add plans, given their links and values one after another. None of them is active."""
        store, used = self._store, self._store.used
        spaces = self._model.blocks["most_branches"][self._model.moves["block"][moves]]
        own = records(PLAN, move=moves, owner=owners, column=np.full(len(moves), -1))
        own["values"] = used[VALUES] + offsets_of(self._sizes(moves))[:-1]
        own["links"] = used[LINKS] + offsets_of(spaces)[:-1]
        plans_at, values_at = int(used[PLANS]), int(used[VALUES])
        store.reserve({PLANS: len(own), VALUES: len(values), LINKS: int(spaces.sum())})
        store.plans.plans[plans_at : used[PLANS]] = own
        store.plans.values[values_at : used[VALUES]] = values
        store.plans.links[ranges(own["links"], self._n_branches[moves])] = links

    def _activate(self, chosen: Array) -> None:
        """Make the tables afresh, of these plans and the first ones."""
        store, plans, tables = self._store, self.plans, self._store.plans.tables
        chosen = np.union1d(chosen, np.arange(len(self._n_branches)))
        blocks = self._model.moves["block"][plans["move"][chosen]]
        order = np.argsort(blocks, kind="stable")
        chosen, blocks, sizes = chosen[order], blocks[order], self._model.blocks["size"][:-1]
        counts = np.bincount(blocks, minlength=len(tables))
        capacities = counts + counts // 2 + 1
        tables["count"], tables["capacity"] = counts, capacities
        tables["start"] = offsets_of(capacities)[:-1]
        tables["columns"] = offsets_of(capacities * sizes)[:-1]
        store.used[[ACTIVE, CELLS]] = 0
        store.reserve({ACTIVE: int(capacities.sum()), CELLS: int(capacities @ sizes)})
        columns = np.arange(len(chosen)) - offsets_of(counts)[blocks]
        self.plans["column"] = -1
        self.plans["column"][chosen] = columns
        store.plans.active[tables["start"][blocks] + columns] = chosen
        states, owners = (
            ranges(np.zeros_like(blocks), sizes[blocks]),
            owners_of(offsets_of(sizes[blocks])),
        )
        cells = (tables["columns"][blocks] + columns)[owners] + states * capacities[blocks][owners]
        store.plans.cells[cells] = self.values_of(self.plans[chosen])
        store.graph.nodes["seen"][: store.used[NODES]] = 0
        store.graph.edges["seen"][: store.used[EDGES]] = 0

    def _choose(self) -> None:
        store = self._store
        self._run(choose_plans, store.graph, store.plans, store.scratch, self.visited)

    def collect(self) -> None:
        """Keep active only the nodes' plans, and drop every plan that cannot follow those."""
        store, plans, nodes = self._store, self.plans, self._store.graph.nodes
        visited, best, n_first = self.visited, self._best, len(self._n_branches)
        kept = np.flatnonzero(self.following_from(np.append(best, np.arange(n_first))))
        new_of = np.full(len(plans) + 1, -1)
        new_of[kept] = np.arange(len(kept))
        # A plan that is dropped is replaced, where it was only remembered, by that of its owner.
        is_gone = new_of[:-1] < 0
        stand_in = new_of.copy()
        stand_in[:-1][is_gone] = new_of[nodes["plan"][plans["owner"][is_gone]]]

        own = plans[kept]
        links, values = new_of[self.links_of(own)], self.values_of(own)
        store.used[[PLANS, VALUES, LINKS]] = 0
        self._append(own["move"], own["owner"], links, values)
        nodes["plan"][visited] = new_of[nodes["plan"][visited]]
        edges = store.graph.edges[: store.used[EDGES]]
        edges["plan"] = stand_in[edges["plan"]]
        store.plans.defaults[:] = stand_in[store.plans.defaults]
        self._activate(new_of[best])
        self._n_collected = len(kept)
