"""Gauss-Seidel sweeps, on a copy of the problem whose states are in the order of the sweep."""

import numpy as np

from mdpkit.arrays import Array, Matrix
from mdpkit.jit import kernel, parts, reading
from mdpkit.solvers.kernels.plain import Kernels


class Ordered:
    """Each row's self-loop is divided out and the discount is multiplied in. `values` are updated in place."""

    def __init__(
        self, offsets: Array, matrix: Matrix, rewards: Array, discount: float, order: Array, kernels: Kernels
    ) -> None:
        self.order = order.astype(matrix.indices.dtype)
        self.values = np.zeros(len(order))
        positions = np.empty_like(self.order)
        positions[order] = np.arange(len(order), dtype=positions.dtype)
        index = reading(matrix.indptr).dtype
        firsts, starts = np.empty((2, len(order) + 1), index)
        longest = _lay_out(reading(offsets), reading(matrix.indptr), reading(self.order), firsts, starts)
        indptr = np.full(len(rewards) + 1, matrix.nnz, index)
        self._rows = firsts, indptr, np.empty(matrix.nnz, index), np.empty(matrix.nnz), np.empty(len(rewards))
        given = reading(offsets), *parts(matrix), reading(rewards), float(discount), reading(self.order)
        kernels.run(_reorder, len(order), matrix.nnz, *given, reading(positions), starts, *self._rows)
        self._policy = starts, np.empty(longest, index), np.empty(longest), np.empty(len(order))
        self._backward = np.empty(len(order), np.float32)

    def load(self, values: Array) -> None:
        self.values = values.take(self.order)

    def unload(self) -> Array:
        values = np.empty(len(self.order))
        values[self.order] = self.values
        return values

    def guess(self) -> None:
        """Start afresh, taking each state that comes later in the order to be worth the same as this one."""
        _guess(*self._rows, self.values)

    def improve(self) -> float:
        """One sweep with every row, which also chooses the policy. Returns the largest change."""
        return _improve(*self._rows, self.values, *self._policy, self._backward)

    def follow(self, sweeps: int, boost: float) -> float:
        """Sweeps of the policy. Each change is enlarged by `boost` times the weight on states yet to be updated.

        Returns the largest change of the last.
        """
        return _follow(*self._policy, self._backward, boost, sweeps, self.values)


@kernel
def _lay_out(offsets: Array, indptr: Array, order: Array, firsts: Array, starts: Array) -> int:
    """Where each state's rows and entries will start. Returns the most entries that a policy can have."""
    rows = entries = most = np.int64(0)
    for position in range(len(order)):
        firsts[position], starts[position] = rows, entries
        longest = np.int64(0)
        for row in range(offsets[order[position]], offsets[order[position] + 1]):
            length = np.int64(indptr[row + np.uint64(1)] - indptr[row])
            rows, entries, longest = rows + 1, entries + length, max(longest, length)
        most += longest
    firsts[len(order)] = rows
    return int(most)


@kernel
def _reorder(
    start: int,
    stop: int,
    offsets: Array,
    indptr: Array,
    indices: Array,
    data: Array,
    rewards: Array,
    discount: float,
    order: Array,
    positions: Array,
    starts: Array,
    firsts: Array,
    new_indptr: Array,
    new_indices: Array,
    weights: Array,
    new_rewards: Array,
) -> None:
    one = np.uint64(1)
    for position in range(start, stop):
        state, new_row, at = order[position], np.uint64(firsts[position]), np.uint64(starts[position])
        for row in range(offsets[state], offsets[state + one]):
            outflow = 0.0
            for entry in range(indptr[row], indptr[row + one]):
                outflow += data[entry] if indices[entry] != state else 0.0
            outflow = (1 - discount) + discount * outflow
            scale = 1 / outflow if outflow else 0.0
            new_indptr[new_row], new_rewards[new_row] = at, rewards[row] * scale if outflow else -np.inf
            # A self-loop stays, with weight 0, since rows of one length run faster.
            for entry in range(indptr[row], indptr[row + one]):
                new_indices[at] = positions[indices[entry]]
                weights[at] = data[entry] * discount * scale if indices[entry] != state else 0.0
                at += one
            new_row += one


@kernel
def _guess(firsts: Array, indptr: Array, indices: Array, weights: Array, rewards: Array, x: Array) -> None:
    one = np.uint64(1)
    for state in range(np.uint64(len(x))):
        best = -np.inf
        for row in range(firsts[state], firsts[state + one]):
            total, rest = rewards[row], 1.0
            for entry in range(indptr[row], indptr[row + one]):
                if indices[entry] < state:
                    total += weights[entry] * x[indices[entry]]
                else:
                    rest -= weights[entry]
            if rest > 1e-9:
                best = max(best, total / rest)
        if best > -np.inf:
            x[state] = best


@kernel
def _improve(
    firsts: Array,
    indptr: Array,
    indices: Array,
    weights: Array,
    rewards: Array,
    x: Array,
    own_indptr: Array,
    own_indices: Array,
    own_weights: Array,
    own_rewards: Array,
    backward: Array,
) -> float:
    one, at, change = np.uint64(1), np.uint64(0), 0.0
    for state in range(np.uint64(len(x))):
        best, chosen, later = -np.inf, np.uint64(0), 0.0
        for row in range(firsts[state], firsts[state + one]):
            total = rewards[row]
            for entry in range(indptr[row], indptr[row + one]):
                total += weights[entry] * x[indices[entry]]
            if total > best:
                best, chosen = total, np.uint64(row)
        own_indptr[state], own_rewards[state] = at, x[state]
        if best > -np.inf:
            change = max(change, abs(best - x[state]))
            x[state], own_rewards[state] = best, rewards[chosen]
            for entry in range(indptr[chosen], indptr[chosen + one]):
                own_indices[at], own_weights[at] = indices[entry], weights[entry]
                later += weights[entry] if indices[entry] > state else 0.0
                at += one
        backward[state] = min(later, 0.5)
    own_indptr[len(x)] = at
    return change


@kernel
def _follow(
    indptr: Array, indices: Array, weights: Array, rewards: Array, backward: Array, boost: float, sweeps: int, x: Array
) -> float:
    one, change = np.uint64(1), 0.0
    for _ in range(sweeps):
        change = 0.0
        for state in range(np.uint64(len(x))):
            total = rewards[state]
            for entry in range(indptr[state], indptr[state + one]):
                total += weights[entry] * x[indices[entry]]
            step = total - x[state]
            x[state], change = total + boost * backward[state] * step, max(change, abs(step))
    return change


def finishing_order(offsets: Array, matrix: Matrix) -> tuple[Array, int]:
    """The states as a depth-first search finishes them, and how many entries then lead to a later state."""
    order = np.empty(len(offsets) - 1, reading(matrix.indices).dtype)
    return order.view(matrix.indices.dtype), _finish(reading(matrix.indptr[offsets]), reading(matrix.indices), order)


@kernel
def _finish(firsts: Array, heads: Array, order: Array) -> int:
    stack, cursors, colours = np.empty_like(order), firsts.copy(), np.zeros(len(order), np.uint8)
    finished = backward = 0
    for root in range(len(order)):
        if colours[root]:
            continue
        stack[0], colours[root], depth = root, 1, 1
        while depth:
            state = stack[depth - 1]
            if cursors[state] == firsts[state + 1]:
                order[finished], colours[state] = state, 2
                finished, depth = finished + 1, depth - 1
                continue
            head = heads[cursors[state]]
            cursors[state] += 1
            if not colours[head]:
                stack[depth], colours[head], depth = head, 1, depth + 1
            elif colours[head] == 1 and head != state:
                backward += 1
    return backward
