"""The Bellman operator of a model, of the kind that suits how the model is stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial

import numpy as np

from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.mdp import MDP
from mdpkit.solvers.kernels import kernels_for
from mdpkit.solvers.kernels.numpy_backend import Kernels
from mdpkit.solvers.operators.distributed import DistributedOperator
from mdpkit.solvers.operators.sparse import FactoredOperator, MatrixOperator


def operator_of(
    mdp: MDP, kernels: Kernels | None = None, tuning: Tuning = DEFAULT_TUNING
) -> FactoredOperator:
    """A model's Bellman operator, by default with the numpy kernels."""
    if mdp.timing is not None:
        raise ValueError("a model in continuous time has no Bellman operator of its own")
    kind: Callable[..., FactoredOperator]
    if mdp.share is not None:
        kind = partial(DistributedOperator, share=mdp.share)
    else:
        kind = MatrixOperator if len(mdp.factors) == 1 else FactoredOperator
    return kind(
        mdp.state_offsets,
        mdp.rewards,
        mdp.discount,
        mdp.terminal_values,
        tuple(map(copy, mdp.factors)),
        mdp.rounding.operations,
        reward_errors=mdp.rounding.reward_errors,
        kernels=kernels or Kernels(),
        tuning=tuning,
        limits=mdp.limits,
    )


@contextmanager
def solving(
    mdp: MDP,
    threads: int | None = None,
    tuning: Tuning = DEFAULT_TUNING,
    deadline: float = np.inf,
) -> Iterator[FactoredOperator]:
    """A model's operator with the fastest kernels for its size, for the length of one solve."""
    n_entries = int(mdp.comm.max(sum(factor.nnz for factor in mdp.factors)))
    threads = threads or mdp.comm.default_threads()
    # Overflow is found by looking at the results, and is reported once.
    with kernels_for(n_entries, threads, tuning) as kernels, np.errstate(all="ignore"):
        kernels.deadline, kernels.comm = deadline, mdp.comm
        yield operator_of(mdp, kernels, tuning)
