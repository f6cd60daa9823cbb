"""Models whose transitions, rewards or available actions differ by time, under a horizon.

Such a model has no matrix of its own. Each time has an ordinary `MDP`, which `at_time` compiles on
demand, so that memory does not grow with the horizon. Times that are known to be alike form one
*period*, and share their model. A period's times need not be adjacent.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from mdpkit.base.arrays import Array, Matrix, freeze, offsets_of, owners_of, sorted_set
from mdpkit.base.batches import Batch
from mdpkit.base.digraph import leading_through, reached_through
from mdpkit.base.errors import input_error
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name

KEPT_BYTES = 2**27
"""Compiled periods are kept until they take this much memory. The others are compiled again."""


class Periods:
    """The models of all times, and what was learned from seeing each of them once.

    A reader calls `add` with the model of each of `first_times` in turn, and then `model`.

    Attributes:
        of_time: The period of each time. Periods are numbered in order of their first times.
        first_times: The first time of each period.
        has_steady_transitions: Whether only rewards differ, so that all share their `factors`.
        actions: The index of each action's name among those of all times.
        most_transitions: The most entries that the factors of any time have.
        most_factors: The most factors that any time has.
    """

    def __init__(
        self, of_time: Array, compile_at: Callable[[int], MDP], *, has_steady_transitions: bool
    ) -> None:
        self.of_time = of_time
        self.first_times: list[int] = np.unique(of_time, return_index=True)[1].tolist()
        self.has_steady_transitions = has_steady_transitions
        self.actions: dict[Name, int] = {}
        self.most_transitions = 0
        self.most_factors = 0
        self._compile_at = compile_at
        self._kept: dict[int, MDP] = {}
        self._kept_bytes = 0
        self._latest: tuple[int, MDP] | None = None
        # Each different set of pairs, compressed, with its number, and that number by period. A
        # checksum from each rank makes all of them tell the same sets apart.
        self._pair_sets: dict[tuple[bytes, tuple[int, ...]], int] = {}
        self._pair_set_of_period: list[int] = []

    def add(self, model: MDP) -> None:
        """Take note of the next period's model."""
        period = len(self._pair_set_of_period)
        self._keep(period, model)
        if period and self.has_steady_transitions:
            self._pair_set_of_period.append(0)
            return
        for name in model.actions:
            self.actions.setdefault(name, len(self.actions))
        pairs = np.append(np.diff(model.state_offsets), self._action_indices(model))
        packed = zlib.compress(pairs.astype(np.int32).tobytes(), 1)
        key = packed, tuple(model.comm.gather(zlib.crc32(packed)))
        self._pair_set_of_period.append(self._pair_sets.setdefault(key, len(self._pair_sets)))
        n_transitions = sum(factor.nnz for factor in model.factors)
        self.most_transitions = max(self.most_transitions, n_transitions)
        self.most_factors = max(self.most_factors, len(model.factors))

    def model(self, actions: Sequence[Name], **others: Any) -> TimeVaryingMDP:
        """Return the whole model, with all the actions in this order, and these other fields."""
        first = self._kept[0]
        ordered = {name: index for index, name in enumerate(actions)}
        new_indices = np.array([ordered[name] for name in self.actions], np.int64)
        self.actions = ordered
        width = max(1, len(actions))

        def codes_of(packed: bytes) -> Array:
            pairs = np.frombuffer(zlib.decompress(packed), np.int32)
            states = owners_of(offsets_of(pairs[: first.n_states])).astype(np.int64)
            return np.asarray(states * width + new_indices[pairs[first.n_states :]])

        codes = np.zeros(0, np.int64)
        pair_sets = [packed for packed, _ in self._pair_sets]
        for packed in pair_sets:
            codes = sorted_set(np.append(codes, codes_of(packed)))
        availability = None
        if len(pair_sets) > 1:
            masks = [np.packbits(np.isin(codes, codes_of(packed))) for packed in pair_sets]
            availability = np.array(self._pair_set_of_period)[self.of_time], masks
        self._pair_sets.clear()
        return TimeVaryingMDP(
            first,
            periods=self,
            availability=availability,
            actions=tuple(actions),
            state_offsets=freeze(offsets_of(np.bincount(codes // width, minlength=first.n_states))),
            pair_actions=freeze((codes % width).astype(np.int32)),
            make_outcomes=None,
            **others,
        )

    def at(self, time: int) -> MDP:
        """Return a time's model. It is a copy, so that what it caches is not kept here."""
        period = int(self.of_time[time])
        latest = self._latest
        model = latest[1] if latest and latest[0] == period else self._kept.get(period)
        if model is None:
            model = self._compile_at(self.first_times[period])
            self._keep(period, model)
        actions = tuple(self.actions)
        if model.actions == actions:
            return copy(model)
        return replace(model, actions=actions, pair_actions=freeze(self._action_indices(model)))

    def _action_indices(self, model: MDP) -> Array:
        indices = np.array([self.actions[name] for name in model.actions], np.int32)
        return np.asarray(indices[model.pair_actions])

    def _keep(self, period: int, model: MDP) -> None:
        """Nothing is evicted: the times are gone through in order, which would evict them all."""
        size = model.rewards.nbytes * (1 + len(model.measures))
        if not self.has_steady_transitions:
            entries = sum(factor.nnz for factor in model.factors)
            size += 12 * entries + 8 * model.n_pairs + 24 * model.n_states
        size = int(model.comm.max(size))  # Ranks compile together, so they must keep the same.
        if not self._kept or self._kept_bytes + size <= KEPT_BYTES:
            self._kept[period] = model
            self._kept_bytes += size
        else:
            self._latest = period, model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_kept_bytes": 0, "_latest": None}


class TimeVaryingMDP(MDP):
    """An `MDP` that depends on `time`. Its rows are the pairs that are available at any time.

    It refuses to give `factors`, `transitions`, `rewards` and `outcomes`: `at_time` has those.

    Attributes:
        periods: The models of its times.
        availability: None if every row is available at every time. Otherwise a number for each
            time, and for each such number a bit for each row.
    """

    periods: Periods
    availability: tuple[Array, list[Array]] | None

    def __init__(self, like: MDP, **changes: Any) -> None:
        """Take the fields that are the same at all times from `like`, but for these changes."""
        shared = {field.name for field in fields(MDP)} - {"factors", "rewards", "measures"}
        vars(self).update({name: getattr(like, name) for name in shared}, **changes)

    @property
    def factors(self) -> tuple[Matrix, ...]:
        """Refused, since they differ by time."""
        _refuse("transitions")

    @property
    def rewards(self) -> Array:
        """Refused, since they differ by time."""
        _refuse("rewards")

    @property
    def measures(self) -> Mapping[str, Array]:
        """Refused, since they differ by time."""
        _refuse("measures")

    @property
    def depends_on_time(self) -> bool:
        """Always true."""
        return True

    def at_time(self, time: int) -> MDP:
        """Give the model of one `time`, which is compiled unless it was kept."""
        self.check_time(time)
        return self.periods.at(time)

    def flat_table(self, most: int | None = None) -> Batch:
        """A row for each of the first `most` pairs, or for all, time after time."""
        records = (
            {"at_time": time} | record
            for time in range(len(self.periods.of_time))
            for record in self.at_time(time).flat_records(most)
        )
        return Batch.of(islice(records, most))

    def unreachable_states(self) -> Array:
        """The indices of the states to which the transitions of no time lead from `initial`."""
        if self.initial is None or self.is_all_reachable:
            return np.zeros(0, np.int64)
        states = np.arange(self.n_states)
        return self._outside_closure(
            self.initial > 0,
            lambda model, new: reached_through(model.state_offsets, model.factors, states, new),
        )

    def trapped_states(self) -> Array:
        """The indices of the states from which the transitions of no time lead to a stop."""
        return self._outside_closure(
            self.terminal,
            lambda model, new: leading_through(model.state_offsets, model.factors, new),
        )

    def _outside_closure(self, sources: Array, search: Callable[[MDP, Array], Array]) -> Array:
        """Search each period in turn, from the states new to it. Return those never found."""
        periods = self.periods
        times = [0] if periods.has_steady_transitions else periods.first_times
        found_in = np.where(sources, 0, -1)
        searched_in = dict.fromkeys(times, -1)
        turn = last_find = 0
        while turn - last_find < len(times) and found_in.min() < 0:
            time = times[turn % len(times)]
            turn += 1
            new = np.flatnonzero(found_in > searched_in[time])
            searched_in[time] = turn
            if len(new):
                is_find = search(self.at_time(time), new) & (found_in < 0)
                found_in[is_find] = turn
                last_find = turn if is_find.any() else last_find
        return np.flatnonzero(found_in < 0)


def _refuse(what: str) -> NoReturn:
    raise input_error(
        f"this model uses `time`, so it has no {what} that hold for all times",
        remedy="mdp.at_time(t) is the ordinary model of one time.",
    )


def action_sets(mdp: MDP) -> Array | None:
    """A number for each time, equal where the same pairs are available. None if that is always."""
    if isinstance(mdp, TimeVaryingMDP) and mdp.availability is not None:
        return mdp.availability[0]
    return None


def rows_at(mdp: MDP, time: int) -> Array:
    """The model's rows that are available at a time. They are the rows of `mdp.at_time(time)`."""
    if isinstance(mdp, TimeVaryingMDP) and mdp.availability is not None:
        numbers, masks = mdp.availability
        return np.flatnonzero(np.unpackbits(masks[numbers[time]]))
    return np.arange(mdp.n_pairs)


def choices_at(mdp: MDP, time: int) -> MDP:
    """A model with the rows of one time, to make or check a policy on. Nothing is compiled."""
    if not isinstance(mdp, TimeVaryingMDP) or mdp.availability is None:
        return mdp
    rows = rows_at(mdp, time)
    return TimeVaryingMDP(
        mdp,
        periods=mdp.periods,
        availability=None,
        state_offsets=np.searchsorted(rows, mdp.state_offsets),
        pair_actions=mdp.pair_actions[rows],
    )


def whole_rows(mdp: MDP, time: int, rows: Array) -> Array:
    """Turn rows of one time's model into rows of the whole model. Any -1 stays."""
    return rows if action_sets(mdp) is None else np.append(rows_at(mdp, time), -1)[rows]


def spread(mdp: MDP, time: int, by_row: Array, missing: float) -> Array:
    """Turn an item for each row of one time's model into one for each row of the whole model."""
    if action_sets(mdp) is None:
        return by_row
    whole = np.full(mdp.n_pairs, missing)
    whole[rows_at(mdp, time)] = by_row
    return whole
