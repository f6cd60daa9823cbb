"""The Markov chain of a policy, cut down to what the policy can reach from the start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, distinct, offsets_of
from mdpkit.base.blocks import BlockMatrix, Factor, n_stored, renumbered
from mdpkit.base.digraph import columns_reached, reached_through
from mdpkit.model.policy import Policy
from mdpkit.model.probability import without_noise
from mdpkit.solvers.operators.sparse import FactoredOperator
from mdpkit.solvers.rounding import inflated, mixed_reward_errors

_FEW_ROWS = 3
"""A factor is cut down to the rows that the policy meets, if it has this many times as many."""
_MOST_WRITTEN_OUT = 20_000_000
"""The entries that those rows may have, if that is more than the factor stores."""


@dataclass(frozen=True, eq=False)
class Chain:
    """A stationary policy's process, over the states that it reaches."""

    operator: FactoredOperator
    """It has one row for each of those states that is not terminal."""
    start: Array
    rows: Array
    """The model's rows that the policy takes in those states."""
    mixer: Matrix | None
    """For a stochastic policy, the probability of each of those rows, by row of `operator`."""

    @staticmethod
    def of(policy: Policy, whole: FactoredOperator) -> "Chain":
        """The chain of a policy, given the operator of its model."""
        mdp, operator = policy.mdp, whole.induced_by(policy)
        operator = replace(operator, factors=_without_unmet_rows(operator.factors))
        reached = mdp.start > 0
        if mdp.comm.is_distributed:  # The ranks keep their states, and so their ghosts.
            reached[:] = True
        elif not reached[~mdp.terminal].all():
            states, sources = np.arange(mdp.n_states), np.flatnonzero(reached)
            reached |= reached_through(operator.offsets, operator.factors, states, sources)
        else:
            reached |= mdp.terminal & _is_entered(operator)
        if not reached.all():
            operator = _within(operator, reached)

        deciding = reached & ~mdp.terminal
        if policy.weights is None:
            return Chain(operator, mdp.start[reached], policy.pairs()[deciding], None)
        rows = np.flatnonzero(policy.weights)
        rows = rows[deciding[mdp.pair_states[rows]]]
        offsets = np.append(np.searchsorted(rows, mdp.state_offsets[:-1][deciding]), len(rows))
        mixer = csr(policy.weights[rows], np.arange(len(rows)), offsets, len(rows))
        return Chain(operator, mdp.start[reached], rows, mixer)

    def paying(self, amounts: Array, errors: Array | None = None) -> FactoredOperator:
        """The chain with these rewards, and no terminal values. Both arrays are by model's row."""
        taken = amounts[self.rows]
        inherited = None if errors is None else errors[self.rows]
        if self.mixer is None:
            return replace(self.operator.with_rewards(taken), reward_errors=inherited)
        magnitudes = self.mixer @ np.abs(taken)
        paid = self.operator.with_rewards(without_noise(self.mixer @ taken, magnitudes))
        mixed = mixed_reward_errors(np.diff(self.mixer.indptr), magnitudes)
        if inherited is not None:
            mixed += inflated(self.mixer @ inherited)
        return replace(paid, reward_errors=mixed)


def _is_entered(operator: FactoredOperator) -> Array:
    """Whether any row leads to each state."""
    if operator.nonterminal.all():
        return operator.nonterminal
    return columns_reached(operator.factors, np.ones(operator.n_rows, bool))


def _without_unmet_rows(factors: Sequence[Factor]) -> tuple[Factor, ...]:
    """The same product. A policy often meets only a few of the rows of the later factors."""
    kept = list(factors)
    for index in range(1, len(kept)):
        earlier, factor = kept[index - 1], kept[index]
        if isinstance(earlier, BlockMatrix):
            break
        met, columns = distinct(earlier.indices)
        n_entries = factor.nnz * len(met) / max(1, factor.shape[0])
        if _FEW_ROWS * n_entries > factor.nnz:
            break
        if n_entries > max(_MOST_WRITTEN_OUT, n_stored(factor)):
            break
        kept[index - 1] = csr(earlier.data, columns, earlier.indptr, len(met))
        kept[index] = factor[met]
    return tuple(kept)


def _within(operator: FactoredOperator, reached: Array) -> FactoredOperator:
    """The chain on a set of states that it never leaves."""
    operator = operator.restricted(operator.row_limits[0][reached])
    *earlier, last = _without_unmet_rows(operator.factors)
    # A row that still leads outside the set is never met, so it may lead anywhere.
    new_columns = np.maximum(np.cumsum(reached) - 1, 0)
    return replace(
        operator,
        offsets=offsets_of(operator.nonterminal[reached]),
        terminal_values=operator.terminal_values[reached],
        factors=(*earlier, renumbered(last, new_columns, int(reached.sum()))),
    )
