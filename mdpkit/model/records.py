"""Each state's value and action as plain data, which tables, files and frames are made from.

A state's record is a dict such as `{"state": "low", "value": 3.5, "action": "wait"}`. Records are
made a batch at a time, and by column.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of
from mdpkit.base.batches import ROWS_AT_ONCE, Batch, row_ranges
from mdpkit.base.columns import Coded, Column, Numbers, Patched
from mdpkit.base.columns import number as number
from mdpkit.base.columns import numbers as numbers
from mdpkit.base.nested_columns import Keyed, Ragged, Runs
from mdpkit.model.display import Spelling, Style
from mdpkit.model.domains import item_names, spread
from mdpkit.model.policy import Policy
from mdpkit.model.states import ChosenAction, choices_of

_TIMES_PER_ROW = 16
"""In the size of a batch, this many times of a deterministic schedule count as one row."""
_BITS_IN_A_SET = 12
"""With no more actions than this, a batch has far fewer sets of them than it has states."""
_CHOICE_KEYS = ("choices", "choices_then")


class OwnTimes(NamedTuple):
    """Under a horizon, the one time at which each state occurs, and its value and action then."""

    times: Array
    values: Array
    policy: Policy


@dataclass(frozen=True, eq=False)
class StateTable:
    """A result by state.

    Attributes:
        policy: It gives each record's `action`, its `choices` if any of the model's actions has
            some, and under a horizon its `schedule`, which is the action at every time.
        values: Each record's `value`.
        figures: Further numbers, by name and state.
        own_times: It gives `occurs_at`, `value_then`, `action_then` and `choices_then`.
        tied: For each of the model's rows, whether its action is among the `ties`.
        q: For each row, its entry under `q` in the user's terms, or NaN if it has none.
        most: How many of the first states to give, or None for all.
        style: How states, actions and infinite numbers are given.
    """

    policy: Policy
    values: Array
    figures: Mapping[str, Array] = field(default_factory=dict)
    own_times: OwnTimes | None = None
    tied: Array | None = None
    q: Array | None = None
    most: int | None = None
    style: Style = "file"

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield a record for each state, as in the JSON output."""
        for batch in self.batches():
            yield from batch.records()

    def batches(self) -> Iterator[Batch]:
        """Yield the records by column."""
        for indices in self._index_batches():
            columns = {"state": self._spelling.state_column(indices)} | self._results(indices)
            if self.q is not None:
                columns["q"] = self._q_tables(indices, self.q)
            yield Batch(columns, len(indices))

    def actions(self) -> Iterator[Any]:
        """Yield each state's action at time 0."""
        for indices in self._index_batches():
            yield from self.action_column(indices).values()

    def action_column(self, indices: Array) -> Column:
        """The action at time 0 in each of these consecutive states."""
        return self._decisions(self.policy, indices)["action"]

    def flat_batches(self) -> Iterator[Batch]:
        """Yield the records with a column for each variable, time, Q value and choice."""
        return map(self._flat, self._index_batches())

    def flat_table(self) -> Batch:
        """All the rows of `flat_batches` at once."""
        return self._flat(np.arange(self._n_rows))

    @property
    def _n_rows(self) -> int:
        n_states = self.policy.mdp.n_states
        return n_states if self.most is None else min(self.most, n_states)

    def _index_batches(self) -> Iterator[Array]:
        """The states of each batch, which are fewer where each has much to say."""
        mdp, count = self.policy.mdp, self._n_rows
        if not count:
            return iter(())
        if self.policy.ranks is None:
            width = (mdp.horizon or 1) * (1 + mdp.n_pairs // mdp.n_states)
        else:
            width = 1 + (mdp.horizon or 1) // _TIMES_PER_ROW
        if self.tied is not None:
            width += int(np.count_nonzero(self.tied)) // count
        if self.q is not None:
            width += len(mdp.actions)
        return row_ranges(count, 1 + ROWS_AT_ONCE // width)

    @cached_property
    def _spelling(self) -> Spelling:
        mdp = self.policy.mdp
        return Spelling(mdp.states, mdp.actions, self.style)

    @cached_property
    def _choice_items(self) -> list[str] | None:
        """The choices of all actions, with an array's items one by one. None if there are none."""
        actions = self.policy.mdp.actions
        chosen = (action for action in actions if isinstance(action, ChosenAction))
        shapes = dict.fromkeys(shape for action in chosen for shape in action.shapes.items())
        items = dict.fromkeys(item for name, size in shapes for item in item_names(name, size))
        return list(items) if shapes else None

    def _results(self, indices: Array) -> dict[str, Column]:
        """The columns of these consecutive states, but for the states themselves and `q`."""
        mdp = self.policy.mdp
        columns = {"value": self._numbers(self.values[indices])}
        columns |= self._decisions(self.policy, indices)
        for key, figure in self.figures.items():
            columns[key] = self._numbers(figure[indices])
        if mdp.horizon is not None:
            columns["schedule"] = self._schedules(indices, mdp.horizon)
        if self.own_times is not None:
            columns |= self._at_own_times(indices, self.own_times)
        if self.tied is not None:
            columns["ties"] = self._ties(indices, self.tied)
        return columns

    def _flat(self, indices: Array) -> Batch:
        """Spread the nested columns. Those of choices come last, so that they move no other."""
        columns = self._spelling.flat_state_columns(indices)
        results = self._results(indices)
        choices = {key: results.pop(key).coded() for key in _CHOICE_KEYS if key in results}
        if "schedule" in results:
            # The key is one that no variable can have. The headings are `schedule[0]` and so on.
            results["schedule[]"] = results.pop("schedule")
        columns |= results
        if self.q is not None and self.policy.mdp.has_actions:
            columns |= self._q_columns(indices, self.q)
        for key, coded in choices.items():
            chosen = [spread(table or {}) for table in coded.items]
            for item in self._choice_items or ():
                columns[f"{key}.{item}"] = Coded([own.get(item) for own in chosen], coded.codes)
        return Batch(columns, len(indices))

    def _numbers(self, values: Array) -> Column:
        return Numbers(values, is_for_python=self.style == "python")

    def _actions_at(self, rows: Array) -> Coded:
        """The action of each of these rows of the model."""
        return self._spelling.action_column(self.policy.mdp.pair_actions[rows])

    def _ties(self, indices: Array, tied: Array) -> Column:
        """Each state's list of ties."""
        offsets = _offsets(self.policy, indices)
        rows = offsets[0] + np.flatnonzero(tied[offsets[0] : offsets[-1]])
        firsts = np.searchsorted(rows, offsets)
        shown = self._spelling.actions
        if len(shown) > _BITS_IN_A_SET:
            return Ragged(self._actions_at(rows), firsts)
        # With few actions there are few different lists. Each is coded by a bit for each action.
        bits = np.int64(1) << self.policy.mdp.pair_actions[rows].astype(np.int64)
        sets = np.diff(np.append(0, np.cumsum(bits))[firsts])

        def members(chosen: int) -> list[Any]:
            return [action for at, action in enumerate(shown) if chosen >> at & 1]

        return Coded.of(sets, lambda used: list(map(members, used.tolist())))

    def _q_tables(self, indices: Array, q: Array) -> Column:
        """Each state's Q values, by action."""
        offsets = _offsets(self.policy, indices)
        rows = offsets[0] + np.flatnonzero(~np.isnan(q[offsets[0] : offsets[-1]]))
        return Keyed(self._actions_at(rows), self._numbers(q[rows]), np.searchsorted(rows, offsets))

    def _q_columns(self, indices: Array, q: Array) -> dict[str, Column]:
        """A column of Q values for each action."""
        mdp, offsets = self.policy.mdp, _offsets(self.policy, indices)
        rows = slice(offsets[0], offsets[-1])
        by_action = np.full((len(mdp.actions), len(indices)), np.nan)
        by_action[mdp.pair_actions[rows], owners_of(offsets - offsets[0])] = q[rows]
        named = zip(self._spelling.action_names, by_action, strict=True)
        return {f"q[{name}]": self._numbers(own) for name, own in named}

    def _decisions(
        self, policy: Policy, indices: Array, decides: Array | bool = True
    ) -> dict[str, Column]:
        """The `action` and the `choices` at time 0, in those of the states where one `decides`."""
        mdp = policy.mdp
        if policy.ranks is None:
            actions, column = self._drawn(policy, indices, 1, decides)
        else:
            ranked = _ranked_actions(policy, indices, policy.ranks[0, indices])
            actions = np.where(decides, ranked, -1)
            column = self._spelling.action_column(actions)
        columns = {"action": column}
        if self._choice_items is not None:
            columns["choices"] = Coded.of(
                actions,
                lambda used: [choices_of(mdp.actions[at]) if at >= 0 else None for at in used],
            )
        return columns

    def _drawn(
        self, policy: Policy, indices: Array, n_times: int, decides: Array | bool = True
    ) -> tuple[Array, Column]:
        """What a stochastic policy does at each of the first times, in one state after another.

        Returns:
            For each such decision the index of its action, or -1 if there is not just one; and the
            column of their `Policy.action`s.
        """
        offsets = _offsets(policy, indices)
        owners = owners_of(offsets - offsets[0]).astype(np.int64)
        own_rows = slice(offsets[0], offsets[-1])
        by_time = np.array([policy.weights_at(time)[own_rows] for time in range(n_times)])
        times, rows = np.nonzero(by_time * np.broadcast_to(decides, len(indices))[owners])
        decisions = owners[rows] * n_times + times
        order = np.argsort(decisions, kind="stable")
        decisions, weights, rows = decisions[order], by_time[times, rows][order], rows[order]
        rows += offsets[0]

        counts = np.bincount(decisions, minlength=len(indices) * n_times)
        is_sure = counts[decisions] == 1
        actions = np.full(len(counts), -1)
        actions[decisions[is_sure]] = policy.mdp.pair_actions[rows[is_sure]]
        random = np.flatnonzero(counts > 1)
        tables = Keyed(
            self._actions_at(rows[~is_sure]), Numbers(weights[~is_sure]), offsets_of(counts[random])
        )
        return actions, Patched(self._spelling.action_column(actions), random, tables)

    def _schedules(self, indices: Array, horizon: int) -> Column:
        """Each state's action at every time."""
        policy, n_times = self.policy, self.policy.n_times
        if policy.ranks is None:
            _, actions = self._drawn(policy, indices, n_times)
            starts = np.arange(len(indices) * n_times)
        else:
            ranks = policy.ranks[:, indices].T
            is_start = np.ones(ranks.shape, bool)
            is_start[:, 1:] = ranks[:, 1:] != ranks[:, :-1]
            starts = np.flatnonzero(is_start)
            states, times = np.divmod(starts, n_times)
            ranked = _ranked_actions(policy, indices[states], ranks[states, times])
            actions = self._spelling.action_column(ranked)
        bounds = n_times * np.arange(len(indices) + 1)
        lengths = np.diff(starts, append=bounds[-1]) * (horizon // n_times)
        return Runs(actions, lengths, np.searchsorted(starts, bounds), horizon)

    def _at_own_times(self, indices: Array, own: OwnTimes) -> dict[str, Column]:
        """A terminal state has no time, and one that occurs when the horizon ends has no action."""
        mdp = self.policy.mdp
        times = np.where(mdp.terminal[indices], -1, own.times[indices])
        decisions = self._decisions(own.policy, indices, decides=times != mdp.horizon)
        return {
            "occurs_at": Coded.of(times, lambda used: [int(t) if t >= 0 else None for t in used]),
            "value_then": self._numbers(own.values[indices]),
            **{f"{key}_then": column for key, column in decisions.items()},
        }


def _offsets(policy: Policy, indices: Array) -> Array:
    """Where the rows of each of these consecutive states start, and where those of the last end."""
    first = indices[0] if len(indices) else 0
    return policy.mdp.state_offsets[first : first + len(indices) + 1]


def _ranked_actions(policy: Policy, states: Array, ranks: Array) -> Array:
    """The index of the action that has each rank in each state, or -1 for none."""
    mdp = policy.mdp
    actions = np.full(len(states), -1)
    if mdp.has_actions:
        acts = ~mdp.terminal[states]
        actions[acts] = mdp.pair_actions[(mdp.state_offsets[states] + ranks)[acts]]
    return actions


def choices_by_action(actions: Sequence[Any]) -> dict[str, Any]:
    """The choices of each action that has some, by its label."""
    return {action: action.choices for action in actions if isinstance(action, ChosenAction)}
