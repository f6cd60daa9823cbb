"""The sparse LU of a policy's system: its solutions, and how far its factors fill in."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

from mdpkit import Tuning
from mdpkit.solvers.linear.lu import factorise

N_LEVELS, N_INCOMES, MOST_SPENT = 600, 11, 30
N_STATES = N_LEVELS * N_INCOMES
BAND = (MOST_SPENT + 2 * N_INCOMES) * N_INCOMES


def saving_at_random(chance_of_ruin):
    """Long rows within a band. Ruin makes a hub of the first state."""
    states = np.arange(N_STATES)
    wealth, income, spent, luck = np.meshgrid(
        range(N_LEVELS), range(N_INCOMES), range(MOST_SPENT), (-1, 0, 1), indexing="ij"
    )
    next_wealth = np.clip(wealth + 2 * income - spent, 0, N_LEVELS - 1)
    heads = next_wealth * N_INCOMES + np.clip(income + luck, 0, N_INCOMES - 1)
    weights = np.full(heads.size, (1 - chance_of_ruin) / (3 * MOST_SPENT))
    shape = N_STATES, N_STATES
    moves = sparse.csr_array(
        (weights, ((wealth * N_INCOMES + income).ravel(), heads.ravel())), shape
    )
    return moves + sparse.csr_array(
        (np.full(N_STATES, chance_of_ruin), (states, 0 * states)), shape
    )


@pytest.mark.parametrize("chance_of_ruin", [0.0, 0.01])
def test_long_rows_fill_in_no_more_than_their_band(chance_of_ruin, monkeypatch):
    splu, made = linalg.splu, []

    def noting_splu(*arguments, **options):
        made.append(splu(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(linalg, "splu", noting_splu)
    matrix = saving_at_random(chance_of_ruin)
    solve = factorise(matrix, 0.999, Tuning())
    assert made[0].nnz <= N_STATES * BAND

    b = np.random.default_rng(0).random(N_STATES)
    for transposed, product in ((False, matrix), (True, matrix.T)):
        x = solve(b, transposed)
        np.testing.assert_allclose(x - 0.999 * (product @ x), b, rtol=0, atol=1e-8)
