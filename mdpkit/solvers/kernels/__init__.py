"""The inner loops, twice: in numpy for small models, and compiled by numba for large ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from mdpkit.jit import COMPILED_FROM, has_numba
from mdpkit.solvers.kernels.plain import Kernels


@contextmanager
def kernels_for(n_transitions: int, threads: int | None) -> Iterator[Kernels]:
    if n_transitions < COMPILED_FROM or not has_numba():
        yield Kernels()
        return
    from mdpkit.solvers.kernels.compiled import CompiledKernels
    from mdpkit.solvers.kernels.workers import Workers

    with Workers(threads) as workers:
        yield CompiledKernels(workers)
