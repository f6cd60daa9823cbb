"""Evaluating a step's branches, once its choices are made and its values drawn."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, max_abs, positions_in
from mdpkit.base.errors import ROOT
from mdpkit.expressions.arithmetic import calculate
from mdpkit.expressions.distributions.discrete import as_probabilities, require_sum_of_one
from mdpkit.expressions.evaluate import as_is, evaluate
from mdpkit.expressions.frame import Frame
from mdpkit.expressions.tree import NEXT, Node
from mdpkit.expressions.values import Value, numbers, require, rounded
from mdpkit.model.probability import largest_entries, rounding_of
from mdpkit.statespace.placement import Placement
from mdpkit.statespace.rules.ir import Branch, Step, by_account
from mdpkit.statespace.variables import KEY_COLUMN, Variables, corners, index_column


class BranchTable(NamedTuple):
    """Arrays with a row for each row of a frame, and a column for each branch of a step.

    A branch that interpolates has a column for each corner of the grid's cell.
    Where a probability is 0, the key and the payoff hold no meaning. `payoffs` has an array for
    each account that some branch adds to.
    """

    next_keys: Array
    probabilities: Array
    payoffs: dict[str, Array]


class Destination:
    """Gives each outcome of a step a key, which here is that of the next state.

    Attributes:
        variables: The model's variables.
        key_type: The type of the keys.
        n_keys: How many there can be, or None if they are not integers.
        earlier_values: The columns that frames have from earlier stages of the step.
    """

    def __init__(self, variables: Variables, outside: Array | None = None) -> None:
        """If `outside` is given, rows fail that lead to any of these sorted keys."""
        self.variables = variables
        self.key_type = variables.space.key_type
        self.n_keys = None if variables.space.is_wide else variables.space.size
        self.earlier_values: frozenset[str] = frozenset()
        self._outside = outside

    def keys_after(self, frame: Frame, new_indices: Mapping[str, Array], weights: Array) -> Array:
        """Return each row's key, given the new index of each variable that changes."""
        old_indices = {name: numbers(frame[index_column(name)]) for name in new_indices}
        keys = self.variables.space.moved(numbers(frame[KEY_COLUMN]), old_indices, new_indices)
        self.check(frame, keys, weights)
        return keys

    def check(self, frame: Frame, keys: Array, weights: Array | float = 1.0) -> None:
        """Fail on the rows that lead, with a weight above 0, to a state that is not allowed."""
        if self._outside is None:
            return
        with frame.blaming(ROOT / "where"):
            require(
                (positions_in(self._outside, keys) < 0) | (weights == 0),
                lambda row: f"the next state {self.variables.label(keys, row)} is outside `where`",
                "Widen `where`, or keep the step within it.",
            )


def evaluate_branches(step: Step, frame: Frame, destination: Destination) -> BranchTable:
    """Return the next state, the probability and the payoff of each branch on each row.

    A branch is evaluated only on the rows where it can happen.
    """
    variables = destination.variables
    n_branches = len(step.branches)
    written = [
        evaluate(branch.probability, frame, as_probabilities) if branch.probability else np.ones(1)
        for branch in step.branches
    ]
    sums = np.sum(np.broadcast_arrays(*written), axis=0)
    largest = reduce(np.maximum, written)
    with frame.blaming(step.site / "outcomes"):
        require_sum_of_one(sums, largest, n_branches)

    n_columns = count_columns(step, variables)
    shape = (frame.size, n_columns)
    next_keys = np.zeros(shape, destination.key_type)
    probabilities = np.zeros(shape)
    payoffs: dict[str, Array] = defaultdict(partial(np.zeros, shape))
    k = 0
    for branch, probability in zip(step.branches, written, strict=True):
        if not probability.any():
            k += variables.n_placements(branch.updates)
            continue
        rows: Array | slice = slice(None)
        possible = frame
        if not probability.all():
            rows = np.flatnonzero(probability)
            possible = frame.select(rows)
        share = (probability / sums)[rows]
        for keys, weights, amounts in follow(branch, possible, destination):
            next_keys[rows, k] = keys
            probabilities[rows, k] = share * weights
            for account, amount in amounts.items():
                payoffs[account][rows, k] = amount
            k += 1

    if max_abs(sums - 1) > rounding_of(n_branches):
        # Whether a gap may be rescaled away depends on the largest entry, and branches that lead
        # to one state count as one entry. So the sums are judged again.
        by_successor = [
            (probabilities * (next_keys == next_keys[:, [k]])).sum(axis=1) for k in range(n_columns)
        ]
        largest = largest_entries(sums, largest, sums * reduce(np.maximum, by_successor))
        with frame.blaming(step.site / "outcomes"):
            require_sum_of_one(sums, largest, n_branches)
    return BranchTable(next_keys, probabilities, payoffs)


def count_columns(step: Step, variables: Variables) -> int:
    """Return the number of columns of a step's `BranchTable`."""
    return sum(variables.n_placements(branch.updates) for branch in step.branches)


def follow(
    branch: Branch, frame: Frame, destination: Destination
) -> Iterator[tuple[Array, Array, dict[str, Array]]]:
    """Yield the key of each state that one branch can lead to, its weight, and the payoffs."""
    placements = {
        name: evaluate(update, frame, partial(destination.variables.placements, name))
        for name, update in branch.updates.items()
    }
    targets = [
        (destination.keys_after(frame, new_indices, weights), weights)
        for new_indices, weights in corners(placements)
    ]
    after_step = frame.child(None, _next_columns(branch, frame, destination, placements))
    payoffs = {
        account: total_payoff(terms, after_step)
        for account, terms in by_account(branch.payoffs).items()
    }
    for next_keys, weights in targets:
        yield next_keys, weights, payoffs


def total_payoff(terms: Sequence[Node], frame: Frame) -> Array:
    """Return the sum of the terms of a payoff, on each row."""
    payoff: Value = np.zeros(1)
    for position, node in enumerate(terms):
        term = evaluate(node, frame, rounded)
        with frame.blaming(node.site), np.errstate(all="ignore"):
            payoff = term if position == 0 else calculate("+", payoff, term)
    return numbers(payoff)


def _next_columns(
    branch: Branch,
    frame: Frame,
    destination: Destination,
    placements: Mapping[str, list[Placement]],
) -> dict[str, Value]:
    """Return a column for each `next.x` that the payoffs read. Off a grid, it is as written."""
    variables = destination.variables
    columns: dict[str, Value] = {}
    for used in frozenset().union(*(payoff.uses for payoff in branch.payoffs)):
        name = used.removeprefix(NEXT)
        if name == used or used in destination.earlier_values:
            continue
        if name not in placements:
            columns[used] = frame[name]
        elif name in variables.grids:
            columns[used] = evaluate(branch.updates[name], frame, as_is)
        else:
            columns[used] = variables.values_at(name, placements[name][0].indices)
    return columns
