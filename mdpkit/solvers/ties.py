"""Among actions that a solve cannot tell apart, the first as written wins, unless the policy would lose by it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpkit.arrays import Array
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.run import Answer, Run

_ATTEMPTS = 3


def tie_floor(bellman: Bellman, q: Array, errors: Array) -> Array:
    """In each state, the lowest `q` that may still be the best."""
    best = bellman.best(q)
    floor: Array = best - np.where(np.isfinite(best), 2 * errors + 2 * bellman.rounding * np.abs(best), 0.0)
    return floor


def prefer_first(
    bellman: Bellman, answer: Answer, run: Run, earned: Callable[[Array], Answer], pairs: Array | None = None
) -> Answer:
    """The answer with the first of the tied actions, or with `pairs`, wherever `earned` proves that they keep it."""
    if answer.failure or not bellman.has_choices:
        return answer
    if pairs is None:
        q = bellman.q(answer.values)
        pairs = bellman.first_at_least(q, tie_floor(bellman, q, answer.errors))
    allowed = run.allowed(np.where(np.isfinite(answer.values), answer.values, 0.0))
    needed = answer.values - np.where(answer.errors <= allowed, allowed, 2 * answer.errors)
    for _ in range(_ATTEMPTS):
        if not (is_changed := pairs != answer.pairs).any():
            break
        result = earned(pairs)
        falls_short = ~(result.values - result.errors >= needed)
        if not falls_short.any():
            return replace(answer, pairs=pairs)
        if not (falls_short & is_changed).any():
            break
        pairs = np.where(falls_short, answer.pairs, pairs)
    return answer
