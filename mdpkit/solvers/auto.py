"""The method `auto`."""

from collections.abc import Iterator

from mdpkit.arrays import Array
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.linear import ALWAYS_FACTORISED
from mdpkit.solvers.policy_iteration import policy_iteration
from mdpkit.solvers.run import Iterate, Run


def auto(bellman: Bellman, start: Array | None, run: Run) -> Iterator[Iterate]:
    if bellman.n_states <= ALWAYS_FACTORISED:
        run.explain(f"policy iteration, since {bellman.n_states} states factorise at once")
        return policy_iteration(bellman, start, run)
    from mdpkit.solvers.phases import Phases

    return Phases(bellman, run).iterates(start)
