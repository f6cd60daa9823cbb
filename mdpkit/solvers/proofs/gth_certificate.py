"""A proof for a process without choices that takes so long to stop that no residual can tell.

If it takes 1e30 steps, a residual of 1e-16 may add up to anything. GTH elimination still gives its
values to a small relative error.
"""

import numpy as np

from mdpkit.solvers.linear.gth import gth_factorise
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.rounding import inflated, relative_error


def certify_by_gth(operator: MatrixOperator) -> BoundedValues | None:
    """The values with their errors. None if there are choices, or elimination is not affordable."""
    if operator.has_choices:
        return None
    policy = operator.policy_operator(operator.row_limits[0])
    solver = gth_factorise(policy, operator.inherited_roundings)
    if solver is None:
        return None
    # Gains and losses are solved apart, since GTH needs `b >= 0`.
    gains = solver.solve(np.maximum(policy.rewards, 0))
    losses = solver.solve(np.maximum(-policy.rewards, 0))
    errors = (solver.relative_error + relative_error(2)) * (gains + losses)
    if operator.reward_errors is not None:
        inherited = solver.solve(operator.chosen(operator.reward_errors, policy.policy_rows))
        errors += inflated((1 + solver.relative_error) * inherited)
    if not np.isfinite(errors).all():
        return None
    errors[~operator.nonterminal] = 0.0
    return BoundedValues(gains - losses, errors, policy.policy_rows)
