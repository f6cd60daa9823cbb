"""How many models of the hard kinds end without a proof, and how long the others take."""

from contextlib import suppress
from functools import partial

import numpy as np

import mdpkit
from benchmarks.hard_models import KINDS
from benchmarks.measure import header, row, timed

_SEEDS = range(1_000, 1_400)
_MOST_STATES = 5_000


def _proved(mdp: mdpkit.MDP) -> mdpkit.Solution | None:
    with suppress(mdpkit.ConvergenceError):
        return mdpkit.solve(mdp)
    return None


def hard_models() -> None:
    """Solve seeded random models of each kind, with the defaults."""
    header("kind", "models", "unproved", "in decimals", "no bias", "median, s", "longest, s")
    for name, make in KINDS.items():
        models = (make(np.random.default_rng(seed), _MOST_STATES) for seed in _SEEDS)
        times, results = zip(*(timed(partial(_proved, mdp)) for mdp in models), strict=True)
        proved = [result for result in results if result is not None]
        precise = sum(any(d.choice == "decimals" for d in result.decisions) for result in proved)
        unbiased = sum(result.bias is not None and np.isnan(result.bias[0]) for result in proved)
        unproved = len(results) - len(proved)
        row(name, len(results), unproved, precise, unbiased, float(np.median(times)), max(times))
