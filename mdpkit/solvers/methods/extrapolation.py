"""Reduced rank extrapolation (Eddy, 1979).

Where a few slow modes explain a run of sweeps, the steps between them nearly cancel in some mix.
The same mix of the iterates is close to where the sweeps are heading.
"""

from collections.abc import Sequence

import numpy as np

from mdpkit.base.arrays import Array, pieces
from mdpkit.base.communicator import Communicator

_SAMPLE = 8_000
"""About how many states are looked at to find the mix."""
_RIDGE = 1e-13
"""This keeps the mix defined when the steps are linearly dependent."""


def step_products(
    iterates: Sequence[Array], comm: Communicator, *, ignoring_shifts: bool = False
) -> Array:
    """The inner products of the steps from each iterate to the next.

    With `ignoring_shifts`, a step that is the same in all states counts as none.
    """
    stride = 1 + 2 * (len(iterates[0]) // (2 * _SAMPLE))
    steps = np.diff([iterate[::stride] for iterate in iterates], axis=0)
    if ignoring_shifts:
        steps -= comm.sum(steps.sum(axis=1, keepdims=True)) / comm.sum(steps.shape[1])
    # einsum keeps to one thread and one order, which BLAS does not.
    return comm.sum(np.asarray(np.einsum("ik,jk->ij", steps, steps)))


def extrapolate(iterates: Sequence[Array], products: Array, out: Array) -> bool:
    """Write the mix with the least step to `out`, if that is clearly less than the last step."""
    if not (np.isfinite(products).all() and products[-1, -1] > 0):
        return False
    scaled = products / products.max() + _RIDGE * np.eye(len(products))
    weights = np.linalg.solve(scaled, np.ones(len(products)))
    weights /= weights.sum()
    if not weights @ scaled @ weights < scaled[-1, -1] / 2:
        return False
    for piece in pieces(len(out)):
        mix = last = iterates[-1][piece]
        for weight, iterate in zip(weights[:-1], iterates[1:-1], strict=True):
            mix = mix + weight * (iterate[piece] - last)
        out[piece] = mix
    return True
