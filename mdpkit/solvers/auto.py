"""The method `auto`: it starts with what is cheapest, and moves on when it measures that to be slow."""

from collections.abc import Generator, Iterator

from mdpkit.arrays import Array
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.linear import ALWAYS_FACTORISED
from mdpkit.solvers.policy_iteration import policy_iteration
from mdpkit.solvers.run import Iterate, Run, log


def auto(bellman: Bellman, start: Array | None, run: Run) -> Iterator[Iterate]:
    if bellman.n_states <= ALWAYS_FACTORISED:
        log.info("policy iteration, since %d states factorise at once", bellman.n_states)
    else:
        start = yield from _sweeping(bellman, start)
    yield from policy_iteration(bellman, start, run)


def _sweeping(bellman: Bellman, start: Array | None) -> Generator[Iterate, None, Array]:
    values = bellman.fixed if start is None else start
    for _ in range(200):
        backup = bellman.backup(values)
        yield Iterate.after("modified-policy-iteration", backup)
        policy, values = bellman.following(backup.pairs), backup.backed
        for _ in range(20):
            values = policy.sweep(values)
    return values
