"""The best totals of a problem with no gaining component, by way of its quotient."""

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.base.text import counted
from mdpkit.solvers.converge import converge
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.transforms.qualitative import QualitativePrecomputation, pays_only_at_the_end
from mdpkit.solvers.transforms.quotient import Quotient
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents


def solve_collapsed(
    whole: MatrixOperator,
    free: ZeroGainComponents,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> BoundedValues:
    """The best totals, where every state's is finite. `free` has all the zero-gain components."""
    every_state = np.ones(whole.n_states, bool)
    is_large = whole.n_states > whole.tuning.always_factorised
    if method.precomputes and is_large and pays_only_at_the_end(whole, free):
        settled = QualitativePrecomputation(whole, free)
        monitor.decide(
            "precomputation",
            f"{counted(settled.n_settled, 'state')} settled by the graph, "
            "since rewards come only at the end",
        )
        whole.graph.release()
        quotient = Quotient(
            settled.reduced, settled.open_components, every_state, settled.open_rows, settled.alike
        )
        answer = solve_on_quotient(quotient, method, options, monitor.through(settled), guess)
        return settled.lift(answer)
    if not free.components.count:
        return converge(whole, method, options, monitor, guess)
    quotient = Quotient(whole, free, every_state, np.ones(whole.n_rows, bool))
    return solve_on_quotient(quotient, method, options, monitor, guess)


def solve_on_quotient(
    quotient: Quotient,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> BoundedValues:
    """Solve a quotient, and lift the answer. The guess is of the whole problem's values."""
    # A total may be much smaller than the potential that it is measured from.
    size = max_abs(quotient.free.potential)
    options = options.for_subproblem(options.tolerance / (2 + 2 * size) if size else None)
    guess = None if guess is None else quotient.reduce_values(guess)
    return quotient.lift(
        converge(quotient.reduced, method, options, monitor.through(quotient), guess)
    )
