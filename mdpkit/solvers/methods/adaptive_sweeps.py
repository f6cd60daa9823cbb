"""Sweeps whose number follows their measured rate of convergence, for `auto`."""

import math
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.methods.extrapolation import extrapolate, step_products
from mdpkit.solvers.operators.base import Backup, Operator

_STEPS_TO_EXTRAPOLATE = 8


class RateOfConvergence:
    """The residual after each round, from which the remaining work is predicted."""

    def __init__(self) -> None:
        self._marks: list[tuple[int, float]] = []

    def mark(self, sweeps: int, residual: float) -> None:
        """Note the residual after this many sweeps in all."""
        self._marks.append((sweeps, residual))

    def sweeps_needed(self, shortfall: float) -> float:
        """To shrink the residual `shortfall` times, at the rate of the later rounds."""
        marks = self._marks
        if len(marks) < 2:
            return math.inf
        (before, earlier), (now, latest) = marks[min(len(marks) - 2, len(marks) // 2)], marks[-1]
        if not 0 < latest < earlier:
            return math.inf
        return math.log(max(shortfall, 1.0)) * (now - before) / math.log(earlier / latest)


def sweep_greedy_policy(
    operator: Operator, backup: Backup, reduction: float, most_sweeps: int
) -> tuple[Array, int]:
    """Sweep a backup's policy until the span of a step should be `reduction` times the backup's.

    Returns the values and the number of sweeps. Every eight steps it extrapolates, and it stops
    with the values from before that if the jump turns out to have done harm.
    """
    policy = operator.policy_operator(backup.greedy_rows)
    iterates, span, goal = [backup.values, backup.new_values], backup.span, reduction * backup.span
    before_jump, done = None, 0
    while done < most_sweeps:
        iterates.append(policy.sweep(iterates[-1]))
        done += 1
        is_full = len(iterates) > _STEPS_TO_EXTRAPOLATE
        # Measuring costs part of a sweep, so it is done only at the two ends of a run of steps.
        if done < 4 or len(iterates) <= 3 or is_full:
            step = replace(backup, values=iterates[-2], new_values=iterates[-1])
            last_span, span = span, step.span
            del step
            if before_jump is not None and not span < 2 * last_span:
                return before_jump, done
            rate = span / last_span if len(iterates) <= 4 and last_span else 1.0
            if span * min(1.0, rate) <= goal:
                break
        before_jump = None
        if is_full:
            # Without terminal states, the span bound takes care of a shift of all the values.
            never_stops = operator.comm.all(operator.nonterminal.all())
            products = step_products(iterates, operator.comm, ignoring_shifts=never_stops)
            ahead = np.empty(operator.n_states)
            if extrapolate(iterates, products, ahead):
                iterates, before_jump = [ahead], iterates[-1]
            else:
                iterates = [iterates[-1]]
    return iterates[-1], done
