"""The linear programs of an MDP (d'Epenoux, 1960; Manne, 1960), solved by HiGHS."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, max_abs, owners_of, sum_rows
from mdpkit.solvers.methods.base import INFINITE_HORIZONS, GaveUp, Method, Proposal
from mdpkit.solvers.methods.policy_iteration import PolicyIteration
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.operators.sparse import MatrixOperator, as_matrix
from mdpkit.solvers.options import Options


@dataclass(frozen=True)
class LinearProgram(Method):
    """The optimal values are the least ones that no backup can raise."""

    name = "linear-program"
    criteria = INFINITE_HORIZONS

    @property
    def needs_whole_model(self) -> bool:
        return True

    def propose(
        self, operator: Operator, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        """Minimise the sum of `V`, subject to `V(s) - discount * E[V] >= reward` for every row."""
        unknown = np.flatnonzero(operator.nonterminal)
        constraints, own_coefficients = _value_less_expectation(as_matrix(operator))
        # Each row is divided by its own coefficient, since HiGHS takes a tiny one for 0.
        scales = 1 / np.where(own_coefficients > 0, own_coefficients, 1.0)
        floors = scales * (operator.rewards - constraints @ operator.terminal_values)
        constraints = sparse.diags_array(scales) @ constraints[:, unknown]
        values = operator.terminal_values.copy()
        values[unknown] = _minimise(np.ones(len(unknown)), constraints, floors, monitor)
        yield Proposal(values)

    def propose_relative(
        self, problem: EndComponentProblem, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        """Minimise the sum of the gains, subject to `gain + h(s) - E[h] >= reward` for every row.

        That fixes `h` only where the best policy recurs. Policy iteration carries it to the rest.
        """
        operator, n_gains = problem.operator, len(problem.offsets) - 1
        of_gains = _one_per_row(np.ones(operator.n_rows), problem.row_labels, n_gains)
        constraints = sparse.hstack([_value_less_expectation(operator)[0], of_gains])
        costs = np.append(np.zeros(operator.n_states), np.ones(n_gains))
        values = _minimise(costs, constraints, operator.rewards, monitor)[: operator.n_states]
        for proposal in PolicyIteration().propose_relative(problem, values, options, monitor):
            yield replace(proposal, method=self.name)


def _one_per_row(entries: Array, columns: Array, n_columns: int) -> Matrix:
    return csr(entries, columns, np.arange(len(entries) + 1), n_columns)


def _value_less_expectation(operator: MatrixOperator) -> tuple[Matrix, Array]:
    """The matrix that gives `V(s) - discount * E[V]` by row, and its coefficients of `V(s)`."""
    matrix, states = operator.matrix, operator.pair_states
    is_onward = matrix.indices != states[owners_of(matrix.indptr)]
    onward = np.where(is_onward, operator.discount * matrix.data, 0.0)
    # They are summed from what leaves the state, since `1 - discount * p` would cancel.
    own_coefficients = (1 - operator.discount) + sum_rows(onward, matrix.indptr)
    own = _one_per_row(own_coefficients, states, operator.n_states)
    return own - csr(onward, matrix.indices, matrix.indptr, operator.n_states), own_coefficients


def _minimise(costs: Array, constraints: Matrix, floors: Array, monitor: Monitor) -> Array:
    """The `x` with the least `costs @ x` among those with `constraints @ x >= floors`."""
    from scipy.optimize import linprog

    # HiGHS has absolute tolerances, and takes 1e20 for infinity, so we choose a typical unit.
    sizes = np.abs(floors[floors != 0])
    unit = max(float(np.median(sizes)), 1e-12 * max_abs(floors)) if len(sizes) else 1.0
    result = linprog(
        costs,
        -constraints,
        -floors / unit,
        bounds=(None, None),
        options={"time_limit": monitor.seconds_left},
    )
    if result.status:
        failed = "HiGHS could not solve the linear program; try the method auto"
        raise GaveUp(monitor.out_of_time() or failed)
    return np.asarray(unit * result.x)
