"""Policy iteration (Howard)."""

from collections.abc import Iterator

import numpy as np

from mdpkit.arrays import Array
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.linear import policy_values
from mdpkit.solvers.run import Iterate


def policy_iteration(bellman: Bellman, start: Array | None, *, must_factorise: bool = False) -> Iterator[Iterate]:
    """Solve for the policy's values, then switch to the best action wherever it is better beyond rounding."""
    values = bellman.fixed if start is None else start
    pairs, seen = bellman.backup(values).pairs, set()
    # In exact arithmetic no policy comes twice. If one does, only rounding is left to gain.
    while (fingerprint := hash(pairs.tobytes())) not in seen:
        seen.add(fingerprint)
        policy = bellman.following(pairs)
        values = policy_values(policy, values, must_factorise=must_factorise)
        backup = bellman.backup(values)
        yield Iterate("policy-iteration", backup, values, pairs)
        is_better = backup.backed > policy.sweep(values) + bellman.rounding * np.abs(backup.backed)
        pairs = np.where(is_better, backup.pairs, pairs)
