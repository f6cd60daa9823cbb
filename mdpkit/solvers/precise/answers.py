"""What the criteria ask of the search in decimals. Each gives None if that is out of reach."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, localcontext

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.linear.proper import make_proper
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.precise.elimination import OutOfReach
from mdpkit.solvers.precise.operator import with_digits
from mdpkit.solvers.precise.search import PreciseSearch
from mdpkit.solvers.proofs.bounded import BoundedValues

_ENOUGH_DIGITS = 2_000
"""For the few numbers that are worked out here. A float's `1 - discount` is exact in them."""
_NEGLIGIBLE = Decimal("1e-20")
_FIRST_LEAK = Decimal("1e-30")
_LONGEST_WITH_BIAS = Decimal("1e400")
"""If the process takes longer than this to mix, its bias is unlikely to fit in a float."""


def _search(operator: MatrixOperator, monitor: Monitor, what: str) -> PreciseSearch:
    search = PreciseSearch(operator, monitor.out_of_time)
    monitor.decide("decimals", f"policy iteration in decimals, since floats cannot settle {what}")
    return search


def precise_values(
    operator: MatrixOperator, policy_rows: Array, tolerance: float, monitor: Monitor
) -> BoundedValues | None:
    """The optimal values, at a discount or where every policy stops or loses without limit."""
    with suppress(OutOfReach), localcontext(with_digits(_ENOUGH_DIGITS)):
        search = _search(operator, monitor, "the values")
        first_rows = make_proper(operator, policy_rows).policy_rows
        leak = 1 - Decimal(operator.discount)
        return search.bracket(leak, first_rows, tolerance).bounded_values()
    return None


def precise_gains(
    problem: EndComponentProblem,
    policy_rows: Array,
    will_do: Callable[[Array, Array], bool],
    monitor: Monitor,
) -> tuple[Array, Array, Array] | None:
    """A lower and an upper bound on each component's gain, and a policy that earns the lower.

    They come from a discount, which is brought closer to 1 until they `will_do`.
    """
    found, leak = None, _FIRST_LEAK
    with suppress(OutOfReach), localcontext(with_digits(_ENOUGH_DIGITS)):
        search = _search(problem.operator, monitor, "the gain")
        while True:
            bracket = search.bracket(leak, policy_rows, _NEGLIGIBLE / leak)
            policy_rows = bracket.policy_rows
            low, high = bracket.gains(problem, leak)
            found = low, high, policy_rows
            # If the bracket itself is too wide, a smaller leak would not help.
            widths = (leak * problem.highest(bracket.ceiling - bracket.floor)).astype(float)
            if will_do(low, high) or (high - low <= 4 * (widths + np.spacing(abs(high)))).all():
                break
            leak *= leak
    return found


def precise_bias(
    operator: MatrixOperator, policy_rows: Array, monitor: Monitor
) -> tuple[Array, Array] | None:
    """A policy with the best bias, and that bias, from a discount that is close enough to 1."""
    with suppress(OutOfReach), localcontext(with_digits(_ENOUGH_DIGITS)):
        search, leak = _search(operator, monitor, "the bias"), None
        while True:
            mixing = search.longest_time(MarkovChain(operator, policy_rows).stopped.policy_rows)
            if mixing > _LONGEST_WITH_BIAS:
                return None
            # The bias is off by about the leak times the square of the mixing time.
            enough = Decimal(1).scaleb((_NEGLIGIBLE / mixing**2).adjusted())
            if leak is not None and leak <= enough:
                bias = search.bias(leak, policy_rows)
                return (policy_rows, bias) if np.isfinite(bias).all() else None
            leak = enough
            policy_rows = search.bracket(leak, policy_rows, _NEGLIGIBLE).policy_rows
    return None
