"""Finding the initial states without listing all the combinations of the variables' values."""

from functools import cache

import numpy as np

from mdpkit.base.arrays import PIECE, Array
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import KeyLocation, input_error
from mdpkit.base.limits import COMBINATIONS_PER_STATE, Limits
from mdpkit.expressions.build import constant, make_node
from mdpkit.expressions.evaluate import rows_where
from mdpkit.expressions.frame import Frame
from mdpkit.expressions.tree import Node
from mdpkit.statespace.commands.conditions import as_interval, conjuncts
from mdpkit.statespace.commands.ir import CommandModel
from mdpkit.statespace.variables import Variables


def initial_indices(model: CommandModel, variables: Variables, limits: Limits) -> dict[str, Array]:
    """Return, for each variable, the index of its value in each initial state.

    The states that meet an init block are built up a variable at a time. Each partial state is
    extended by each value of the next variable, and dropped if it can no longer meet the block.
    """
    block = model.initial_condition
    if block is None:
        return {
            name: np.array([domain.index_of(model.initial_values[name])])
            for name, domain in model.domains.items()
        }

    indices: dict[str, Array] = {}
    n_partial_states = 1
    for name in model.domains:
        allowed = _allowed_indices(model, block, name)
        necessary = _necessary_condition(block, {*indices, name})
        n_extensions = n_partial_states * len(allowed)
        _check_count(n_extensions // COMBINATIONS_PER_STATE, limits, block.site)

        used = {known: column for known, column in indices.items() if known in necessary.uses}
        kept = []
        n_kept = 0
        for start in range(0, n_extensions, PIECE):
            checkpoint()
            extensions = np.arange(start, min(start + PIECE, n_extensions))
            columns = _extended(used, name, allowed, extensions)
            values = {known: variables.values_at(known, columns[known]) for known in columns}
            kept.append(start + rows_where(necessary, Frame(len(extensions), values)))
            n_kept += len(kept[-1])
            _check_count(n_kept, limits, block.site)
        if not n_kept:
            raise input_error("no state meets the init block", block.site)

        indices = _extended(indices, name, allowed, np.concatenate(kept))
        n_partial_states = n_kept
    return indices


def _check_count(n_states: int, limits: Limits, site: KeyLocation) -> None:
    limits.check_states(n_states, site, "The init block allows too many combinations.")


def _allowed_indices(model: CommandModel, block: Node, name: str) -> range:
    """Return the indices of a variable's values that the block's simple conditions allow."""
    lowest = model.lowest_value(name)
    first = 0
    last = model.domains[name].size - 1
    for condition in conjuncts(block):
        interval = as_interval(condition)
        if interval is not None and interval.variable == name:
            first = max(first, interval.low - lowest)
            last = min(last, interval.high - lowest)
    return range(first, last + 1)


def _extended(
    indices: dict[str, Array], name: str, allowed: range, extensions: Array
) -> dict[str, Array]:
    """Extend partial states by one variable.

    Extension number `i * len(allowed) + j` is partial state `i` with the index `allowed[j]`.
    """
    partial_states, positions = np.divmod(extensions, len(allowed))
    columns = {known: column[partial_states] for known, column in indices.items()}
    columns[name] = allowed.start + positions
    return columns


def _necessary_condition(condition: Node, known: set[str]) -> Node:
    """Return a condition on the known variables alone, without which this one cannot hold."""

    @cache
    def weakened(part: Node) -> Node:
        if part.uses <= known:
            return part
        if part.kind == "let":
            return Node("let", part.site, (weakened(part.operands[0]),), part.detail)
        if part.kind in ("and", "or"):
            return make_node(part.kind, part.site, list(map(weakened, part.operands)))
        return constant(True, part.site)

    return weakened(condition)
