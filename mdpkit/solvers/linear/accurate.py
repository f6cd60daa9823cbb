"""The most accurate solver of a policy's system that is affordable."""

from mdpkit.solvers.linear.gth import GTHFactors, gth_factorise
from mdpkit.solvers.linear.policy_system import PolicySystem

Solver = PolicySystem | GTHFactors

_LARGEST_PRODUCT = 25_000_000
"""Factors are not multiplied out for an elimination if that could give more entries."""


def accurate_solver(system: PolicySystem) -> Solver:
    """The system itself, or for a slow chain its GTH factors, or failing those a nearby system."""
    if not system.is_slow:
        return system
    policy = system.policy
    if not policy.is_matrix_compact and policy.operator.n_states**2 > _LARGEST_PRODUCT:
        return system.regularised()
    return gth_factorise(policy) or system.regularised()
