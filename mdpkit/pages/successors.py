"""What each choice on a page pays, how long it takes, and where it leads.

Only the rows that are on the page are multiplied out, so a factored model stays factored.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, distinct, is_selection, offsets_of, positions_in
from mdpkit.base.blocks import n_stored, written_out
from mdpkit.base.limits import Limits
from mdpkit.model.factors import product
from mdpkit.model.mdp import MDP
from mdpkit.model.time_varying import TimeVaryingMDP, rows_at
from mdpkit.model.timing import Events
from mdpkit.pages.budget import Budget, common_cap
from mdpkit.pages.stages import PageStage
from mdpkit.pages.window import Window

NOT_LISTED = -1
"""Stands for the list of a choice whose successors would have taken too long to work out."""
_LEAST_WORK = 20_000_000
"""So many entries may be multiplied out for any model. A larger one gets as many as it stores."""
_GROWTH = 15
"""Rows are multiplied out in growing batches, each of which tells how much work a row takes."""
_NEGLIGIBLE = 1e-6
_SHARE_OF_WHOLE_LISTS = 0.7
"""The first lists are those that an episode needs, so they get most of the room."""


class SuccessorLists:
    """Lists of next states with their probabilities. Equal lists are stored once."""

    def __init__(self, window: Window) -> None:
        self._place = np.full(window.mdp.n_states, -1, np.int32)
        self._place[window.states] = np.arange(len(window.states))
        self._numbers: dict[tuple[bytes, bytes, float], int] = {}

    def add(self, matrix: Matrix) -> Array:
        """Take in each row of a matrix over the model's states, and return its list's number."""
        targets = self._place[matrix.indices]
        is_inside = targets >= 0
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        outside = np.bincount(rows[~is_inside], matrix.data[~is_inside], matrix.shape[0])
        offsets = offsets_of(is_inside)[matrix.indptr].tolist()
        targets, probabilities = targets[is_inside], matrix.data[is_inside]
        keys = (
            (targets[first:end].tobytes(), probabilities[first:end].tobytes(), share)
            for first, end, share in zip(offsets, offsets[1:], outside.tolist(), strict=False)
        )
        return np.array([self._numbers.setdefault(key, len(self._numbers)) for key in keys], int)

    def data(self, most_entries: int) -> dict[str, Any]:
        """The lists. If they are too long, the later ones are cut to their likeliest states."""
        targets = [np.frombuffer(key[0], np.int32) for key in self._numbers]
        probabilities = [np.frombuffer(key[1]) for key in self._numbers]
        sizes = np.array([len(each) for each in targets], int)
        counts = sizes
        if sizes.sum() > most_entries:
            counts = np.array([np.count_nonzero(each >= _NEGLIGIBLE) for each in probabilities])
            is_whole = np.cumsum(counts) <= _SHARE_OF_WHOLE_LISTS * most_entries
            cap = common_cap(counts[~is_whole], most_entries - counts[is_whole].sum())
            counts = np.where(is_whole, counts, np.minimum(counts, max(1, cap)))
        unlikely = np.zeros(len(sizes))
        for number in np.flatnonzero(counts < sizes).tolist():
            order = np.argpartition(-probabilities[number], counts[number])
            kept, dropped = order[: counts[number]], order[counts[number] :]
            unlikely[number] = probabilities[number][dropped].sum()
            targets[number] = targets[number][kept]
            probabilities[number] = probabilities[number][kept]
        return {
            "counts": counts,
            "states": np.concatenate([np.zeros(0, int), *targets]),
            "probabilities": np.concatenate([np.zeros(0), *probabilities]),
            "outside": np.array([key[2] for key in self._numbers], float),
            "unlikely": unlikely,
        }


def successor_data(
    window: Window, stages: Sequence[PageStage], budget: Budget
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The mean payoff, the mean duration and the list of each choice, and the lists themselves."""
    mdp, lists = window.mdp, SuccessorLists(window)
    rows = np.concatenate([stage.rows for stage in stages])
    times = np.concatenate([np.full(len(stage.rows), stage.time) for stage in stages])
    is_passed_over = np.concatenate([stage.weights == 0 for stage in stages])
    nearness = window.nearness[positions_in(window.states, mdp.pair_states[rows])]
    urgency = nearness + len(window.states) * is_passed_over  # The policy's actions come first.
    periods = mdp.periods.of_time[times] if isinstance(mdp, TimeVaryingMDP) else 0 * times
    used_periods = np.unique(periods).tolist()

    payoffs, durations = np.zeros((2, len(rows)))
    numbers = np.full(len(rows), NOT_LISTED)
    for period in used_periods:
        own = np.flatnonzero(periods == period)
        own = own[np.argsort(urgency[own], kind="stable")]
        time = int(times[own[0]])
        model, model_rows = mdp.at_time(time), np.searchsorted(rows_at(mdp, time), rows[own])
        rewards, lengths = _mean_step(model)
        payoffs[own], durations[own] = mdp.sign * rewards[model_rows] + 0.0, lengths[model_rows]
        numbers[own] = _listed(model, model_rows, lists, _LEAST_WORK // len(used_periods))
    by_choice = {"payoffs": payoffs, "lists": numbers}
    if mdp.timing is not None:
        by_choice["durations"] = durations
    return by_choice, lists.data(budget.successors)


def _mean_step(model: MDP) -> tuple[Array, Array]:
    """For each row, the mean reward until the next decision, undiscounted, and the mean time."""
    timing = model.timing
    if timing is None:
        return model.rewards, np.broadcast_to(1.0, model.n_pairs)
    lengths, rewards = timing.mean_lengths, model.rewards
    if isinstance(timing, Events):
        per_time, at_end = timing.reward
        accrued = per_time * np.where(per_time == 0, 0.0, lengths)
        rewards = rewards + timing.by_pair(accrued + at_end)
    return rewards, timing.by_pair(lengths)


def _listed(model: MDP, rows: Array, lists: SuccessorLists, least_work: int) -> Array:
    """The number of each row's list. They are worked out in order, for as long as work allows."""
    first, *others = model.factors
    first = written_out(first)
    # Actions that lead surely to the same place in the middle of a step have the same successors.
    _, kinds = distinct(first.indices[rows] if is_selection(first) else rows)
    examples = np.sort(np.unique(kinds, return_index=True)[1])

    numbers = np.full(kinds.max() + 1, NOT_LISTED)
    most_work = max(least_work, sum(map(n_stored, model.factors)))
    done, work, count = 0, 0, 1
    while count > 0 and done < len(examples):
        batch = examples[done : done + count]
        matrix = first[rows[batch]]
        work += matrix.nnz
        for factor in others:
            matrix = product([matrix, factor], Limits())
            work += matrix.nnz
        numbers[kinds[batch]] = lists.add(matrix)
        done += len(batch)
        count = min(_GROWTH * done, (most_work - work) * done // max(1, work))
    return np.asarray(numbers[kinds])
