"""How the search weighs what a rule loses against how much there is to read.

A part's *complexity* is 0 for a plain variable or a fixed action, and grows with each further term
or coefficient. Up to that of `40 - (stock + due)` it only breaks near ties. What lies beyond is its
*excess*, which also makes the rule count as longer.
"""

from typing import TypeVar

from mdpkit.base.arrays import Array

Amount = TypeVar("Amount", float, Array)

LENGTH_OF_EXCESS = 0.5
"""A unit of excess is as long as this much of a test. So a coefficient is nearly as long as one."""
_PLAIN = 1.5
_SHARE_FOR_COMPLEXITY = 0.04
_SHARE_FOR_EXCESS = 0.1


def excess_of(complexity: Amount) -> Amount:
    """The complexity beyond what is still read at a glance."""
    return (complexity - _PLAIN) * (complexity > _PLAIN)


def priced(cost: Amount, complexity: Amount, excess: Amount, allowed_loss: float = 0.0) -> Amount:
    """A cost with the price of complexity: a share of itself, and for excess, of what is allowed.

    So a rule that loses nothing is never given up for a plainer one of the same length.
    """
    factor = 1 + _SHARE_FOR_COMPLEXITY * complexity + _SHARE_FOR_EXCESS * excess
    return cost * factor + _SHARE_FOR_EXCESS * excess * allowed_loss
