"""What each transition of a model leads to and shows, as two draws.

    pair --steps--> arrival --observations--> what is observed

An *arrival* is a next state together with one distribution of the observation. Where that depends
only on the action and the next state, as it mostly does, many pairs share each arrival.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    distinct,
    distinct_rows,
    offsets_of,
    owners_of,
    ranges,
)
from mdpkit.base.limits import Limits
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.probability import normalise

_BITS_IGNORED = 8
"""Distributions that differ only in this many last bits of their probabilities are taken as one."""


@dataclass(frozen=True, eq=False)
class Signals:
    """The joint law of the next state and the observation. Each row sums to 1, and has no zeros.

    Attributes:
        steps: The probability of each arrival, by row of the model.
        states: The state of each arrival.
        observations: The probability of each observation, by arrival.
        roundings: How many floating-point operations lie between the model and those probabilities.
    """

    steps: Matrix
    states: Array
    observations: Matrix
    roundings: int = 0

    @staticmethod
    def by_action(transitions: Matrix, pair_actions: Array, likelihoods: Matrix) -> Signals:
        """From the distribution of the observation in the row `action * n_states + next_state`."""
        n_states = transitions.shape[1]
        rows = arrival_rows(Outcomes.of_entries(transitions), pair_actions, n_states)
        used, arrivals = distinct(rows)
        steps = csr(transitions.data, arrivals, transitions.indptr, len(used))
        return Signals(steps, used % n_states, likelihoods[used])

    @staticmethod
    def of_outcomes(outcomes: Outcomes, n_observations: int) -> Signals:
        """From outcomes whose targets are `next_state * n_observations + observation`."""
        is_possible = outcomes.probabilities > 0
        pairs = owners_of(outcomes.offsets)[is_possible]
        states, seen = np.divmod(outcomes.targets[is_possible].astype(np.int64), n_observations)
        examples, moves = distinct_rows([pairs, states], len(pairs))
        joint = _summed(moves, seen, outcomes.probabilities[is_possible], n_observations)
        masses = np.add.reduceat(joint.data, joint.indptr[:-1]) if len(examples) else np.zeros(0)
        normalise(joint.data, joint.indptr)
        firsts, arrivals = distinct_rows([states[examples], _digests(joint)], len(examples))
        offsets = offsets_of(np.bincount(pairs[examples], minlength=len(outcomes.offsets) - 1))
        steps = csr(masses, arrivals, offsets, len(firsts))
        normalise(steps.data, steps.indptr)
        return Signals(steps, states[examples][firsts], joint[firsts], 2 ** (_BITS_IGNORED + 1))

    def outcomes(self, rewards: Array, measures: Mapping[str, Array]) -> Outcomes:
        """The inverse of `of_outcomes`, with each pair's mean amounts in all of its outcomes."""
        seen, width = self.observations, self.observations.shape[1]
        targets = (
            np.repeat(self.states.astype(np.int64), np.diff(seen.indptr)) * width + seen.indices
        )
        used, columns = distinct(targets)
        joint = self.steps @ csr(seen.data, columns, seen.indptr, len(used))
        return replace(Outcomes.of(joint, rewards, measures), targets=used[joint.indices])


def arrival_rows(outcomes: Outcomes, pair_actions: Array, n_states: int) -> Array:
    """For each outcome of a pair, `action * n_states + next_state`."""
    actions = pair_actions[owners_of(outcomes.offsets)].astype(np.int64)
    return np.asarray(actions * n_states + outcomes.targets)


def split_by_observation(
    outcomes: Outcomes, rows: Array, likelihoods: Matrix, limits: Limits
) -> Outcomes:
    """Draw an observation after each outcome, from its one of the `rows` of `likelihoods`.

    The new targets are `next_state * n_observations + observation`.
    """
    counts = np.diff(likelihoods.indptr)[rows]
    limits.check_transitions(int(counts.sum()))
    entries = ranges(likelihoods.indptr[rows], counts)
    states = np.repeat(outcomes.targets.astype(np.int64), counts)
    return Outcomes(
        offsets=offsets_of(counts)[outcomes.offsets],
        targets=states * likelihoods.shape[1] + likelihoods.indices[entries],
        probabilities=np.repeat(outcomes.probabilities, counts) * likelihoods.data[entries],
        rewards=np.repeat(outcomes.rewards, counts),
        measures={name: np.repeat(own, counts) for name, own in outcomes.measures.items()},
    )


def _summed(rows: Array, columns: Array, entries: Array, width: int) -> Matrix:
    order = np.argsort(rows, kind="stable")
    matrix = csr(entries[order], columns[order], offsets_of(np.bincount(rows)), width)
    matrix.sum_duplicates()
    return matrix


def _digests(matrix: Matrix) -> Array:
    """A 64-bit hash of each row."""
    half = np.uint64(1 << (_BITS_IGNORED - 1))
    mixed = (matrix.data.view(np.uint64) + half) >> np.uint64(_BITS_IGNORED)
    for addend in (0, matrix.indices.astype(np.uint64), 0):
        mixed = (mixed + addend) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return np.add.reduceat(mixed, matrix.indptr[:-1]) if len(mixed) else mixed
