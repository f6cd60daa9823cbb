"""Noticing when more iterations will not help, so that no solve runs for ever."""

import math

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup, Operator

_FIRST_CHECK = 1024
"""The rate of convergence is measured at this iteration, and at every doubling of it."""
_MOST_ITERATIONS = 5_000_000
_NEPERS_TO_GAIN = 20
"""A typical solve must shrink its residual by `e` to this power, which is about nine digits."""
_SURE_CONTRACTION = 50
"""Once the discount has shrunk errors by `e` to this power, any sound method shows progress. That
is counted as for a method that updates only one state in each iteration."""


def check_finite(size: float, method: str | None = None) -> None:
    """Refuse values whose largest magnitude is infinite or NaN. `method` is who proposed them."""
    if not size < math.inf:
        remedy = "Scale the rewards down."
        if method is not None:
            remedy += f" If they are not huge, the method {method} is diverging."
        raise input_error("the values overflow a 64-bit float", remedy=remedy)


class StagnationMonitor:
    """Watches the residuals of one run of a method."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._count = 0
        self._least_residual, self._least_at = math.inf, 0
        self._span_at_check, self._next_check = math.inf, _FIRST_CHECK
        self.has_stalled = False
        """Whether what is left of the residual is rounding."""
        self.is_hopeless = False
        """Whether the residual falls so slowly that it would take millions of iterations."""

    def see(self, backup: Backup) -> None:
        """Take note of one iteration's backup."""
        self._count += 1
        if backup.span <= 4 * self._operator.rounding * backup.size:
            self._see_near_rounding(backup)
        if self._count == self._next_check:
            self.is_hopeless = self._iterations_needed(backup.span) > _MOST_ITERATIONS
            self._span_at_check, self._next_check = backup.span, 2 * self._next_check

    def why_stop(self, monitor: Monitor, method: str) -> str | None:
        """The failure to report if the run must end. A limit on iterations overrides despair."""
        if self.is_hopeless and monitor.max_iterations is None:
            return f"{method} converges too slowly on this model; try the method auto"
        return monitor.why_stop()

    def _see_near_rounding(self, backup: Backup) -> None:
        """The largest values are done, but small ones that they do not touch may still improve."""
        sizes = np.maximum(np.abs(backup.new_values), min(1.0, backup.size) or 1.0)
        residual = backup.comm.max_abs(backup.residual / sizes)
        if residual < 0.9 * self._least_residual:
            self._least_residual, self._least_at = residual, self._count
        is_long_since_progress = self._count > 1.1 * self._least_at + 5
        self.has_stalled = residual <= self._operator.rounding / 4 or is_long_since_progress

    def _iterations_needed(self, span: float) -> float:
        """A prediction from the rate over the last half of the iterations."""
        if span == 0 or self._span_at_check == math.inf:
            return 0.0
        half, contraction = self._count / 2, 1 - self._operator.discount
        rate = math.log(self._span_at_check / span) / half if self._span_at_check else 0.0
        n_states = self._operator.whole.n_states
        if half * contraction > _SURE_CONTRACTION * n_states and rate * half < 1:
            return math.inf
        # Values can take a sweep for each state to cross the graph, with no fall in the residual.
        if self._count < 4 * n_states:
            return 0.0
        rate = max(rate, contraction)
        return _NEPERS_TO_GAIN / rate if rate > 0 else math.inf
