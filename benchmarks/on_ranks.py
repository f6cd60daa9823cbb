"""`mpiexec -n N python -m benchmarks.on_ranks MODEL PARAMETERS` prints what a solve costs a rank.

Each figure is the largest of any rank. The parameters are in JSON.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar
from unittest.mock import patch

from mpi4py import MPI

import mdpkit
from benchmarks.measure import peak_megabytes, seconds_for, spec_path, timed
from mdpkit.solvers.kernels.gauss_seidel import GaussSeidelSweeper
from mdpkit.statespace.rules.reachable import _Search


class Counting(MPI.Intracomm):
    """A communicator that counts what passes through it."""

    counts: ClassVar[Counter[str]] = Counter()

    def Allreduce(self, *arguments: Any) -> None:
        self.counts["n_collectives"] += 1  # Each of mdpkit's collective calls begins with one.
        super().Allreduce(*arguments)

    def Alltoallv(self, sent: Any, received: Any) -> None:
        _, sizes = sent
        self.counts["n_exchanges"] += 1
        self.counts["bytes_sent"] += int(sizes.sum() - sizes[self.rank])
        super().Alltoallv(sent, received)


@contextmanager
def _timing(owner: type, name: str) -> Iterator[list[float]]:
    """Note the seconds that each call of a method takes."""
    seconds: list[float] = []
    method = getattr(owner, name)

    def timed_method(*arguments: Any) -> None:
        seconds.append(seconds_for(partial(method, *arguments)))

    with patch.object(owner, name, timed_method):
        yield seconds


def main(name: str, parameters: str) -> None:
    """Load and solve the model, after a small one that finishes the imports."""
    world = Counting(MPI.COMM_WORLD)
    compiled = mdpkit.Tuning(compiled_from=0)
    mdpkit.solve(mdpkit.load("forest", comm=world), tuning=compiled)
    idle = peak_megabytes()
    world.counts.clear()

    load = partial(mdpkit.load, spec_path(name), parameters=json.loads(parameters), comm=world)
    # These are the two parts in which the ranks may have to take turns.
    with _timing(_Search, "_search_own_parts") as searches:
        load_seconds, mdp = timed(load)
    with _timing(GaussSeidelSweeper, "guess") as guesses:
        solve_seconds, solution = timed(lambda: mdpkit.solve(mdp, threads=1))
    own = dict(world.counts) | {
        "n_states": mdp.n_states,
        "n_ghosts": mdp.local.share.n_ghosts,
        "value": solution.initial_value,
        "error": solution.error_bound,
        "load_seconds": load_seconds,
        "search_seconds": sum(searches),
        "guess_seconds": sum(guesses),
        "solve_seconds": solve_seconds,
        "idle_megabytes": idle,
        "peak_megabytes": peak_megabytes(),
    }
    if by_rank := world.gather(own):
        print(json.dumps({key: max(each[key] for each in by_rank) for key in own}))


if __name__ == "__main__":
    main(*sys.argv[1:])
