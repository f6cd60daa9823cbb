"""BiCGSTAB (van der Vorst, 1992), for systems whose LU factors would not fit.

scipy's version takes its inner products from BLAS, whose threads change the result from run to run
and crawl on a busy machine.
"""

from collections.abc import Callable

import numpy as np

from mdpkit.base.arrays import EPSILON, Array
from mdpkit.base.communicator import ALONE, Communicator

_BREAKDOWN = EPSILON**2
_MOST_REDUCTION = 1e-8
"""One run reduces the residual by no more, since its recurrence drifts from the true residual."""


def _never() -> bool:
    return False


def bicgstab(
    apply: Callable[[Array], Array],
    b: Array,
    guess: Array,
    rounding: float,
    most_steps: int,
    must_stop: Callable[[], bool] = _never,
    comm: Communicator = ALONE,
    precondition: Callable[[Array], Array] | None = None,
) -> tuple[Array, bool]:
    """The solution of `x = b + apply(x)`, and whether its residual came down to rounding.

    The method is restarted for as long as that halves the residual. Each run has `most_steps`.
    `precondition` solves a system that is like this one, and so lets a run take far fewer.
    """

    def correction(residual: Array, reduction: float) -> Array:
        if precondition is None:
            return bicgstab_run(apply, residual, reduction, most_steps, must_stop, comm)

        def remainder(x: Array) -> Array:
            solved = precondition(x)
            return np.asarray(x - solved + apply(solved))

        return precondition(
            bicgstab_run(remainder, residual, reduction, most_steps, must_stop, comm)
        )

    x = guess
    residual = b + apply(x) - x
    while (size := comm.max_abs(residual)) > (target := rounding * comm.max_abs(x) / 4):
        reduction = max(_MOST_REDUCTION, target / size / 10)
        trial = x + size * correction(residual / size, reduction)
        trial_residual = b + apply(trial) - trial
        if not comm.max_abs(trial_residual) < size / 2:
            break
        x, residual = trial, trial_residual
    # BiCGSTAB can fail where plain sweeps cannot, such as on long paths with little mixing.
    for _ in range(most_steps):
        if comm.max_abs(residual) <= 4 * rounding * comm.max_abs(x):
            return x, True
        if must_stop():
            break
        x = x + residual
        residual = b + apply(x) - x
    return x, False


def bicgstab_run(
    apply: Callable[[Array], Array],
    b: Array,
    reduction: float,
    most_steps: int,
    must_stop: Callable[[], bool] = _never,
    comm: Communicator = ALONE,
) -> Array:
    """Iterate from 0 until the residual has fallen by `reduction`, or the method breaks down."""

    def inner(first: Array, second: Array) -> np.float64:
        """The inner product, on one thread and in one order."""
        return np.float64(comm.sum(float(np.einsum("i,i", first, second))))

    x = np.zeros(len(b))
    residual, direction = b.copy(), b.copy()
    # The usual shadow is `b` itself, with which the method breaks down if that has few entries.
    noise = np.cos(comm.rank + np.arange(len(b), dtype=float) ** 2)
    shadow = b + comm.max_abs(b) * noise / np.sqrt(comm.sum(len(b)))
    del noise
    rho, goal = inner(shadow, b), reduction**2 * inner(b, b)
    for _ in range(most_steps):
        if must_stop():
            break
        image = direction - apply(direction)
        alpha = rho / inner(shadow, image)
        if not np.isfinite(alpha):
            break
        x += alpha * direction
        residual -= alpha * image
        smoothed = residual - apply(residual)
        omega = inner(smoothed, residual) / inner(smoothed, smoothed)
        if not np.isfinite(omega):
            break
        x += omega * residual
        residual -= omega * smoothed
        previous_rho, rho = rho, inner(shadow, residual)
        has_broken_down = not (abs(rho) > _BREAKDOWN and abs(omega) > _BREAKDOWN)
        if has_broken_down or inner(residual, residual) <= goal:
            break
        direction -= omega * image
        direction *= rho / previous_rho * alpha / omega
        direction += residual
    return x
