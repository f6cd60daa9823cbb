"""Writing a rule as plainly as possible, without changing what it does."""

from dataclasses import replace
from itertools import product

import numpy as np

from mdpkit.explanations.formulas import Computed, Linear
from mdpkit.explanations.rules import Rule
from mdpkit.explanations.sample import Sample
from mdpkit.explanations.terms import Points, constant


def tidied(rule: Rule, sample: Sample) -> Rule:
    """The same choices on the sample, without needless bounds, and with the usual action last."""
    for position, case in enumerate(rule.cases):
        action, points = case.action, sample.points.select(sample.rows_of(rule, position))
        if isinstance(action, Computed) and len(points):
            formulas = tuple(
                _shortest_form(each, points) if isinstance(each, Linear) else each
                for each in action.formulas
            )
            rule = rule.replacing(position, replace(case, action=Computed(action.family, formulas)))

    def usualness(own: Rule) -> tuple[bool, float]:
        rows = sample.rows_of(own, len(own.cases) - 1)
        return not own.cases[-1].action.complexity, sample.weights[rows].sum()

    return max(filter(None, [rule, rule.turned()]), key=usualness)


def _shortest_form(formula: Linear, points: Points) -> Linear:
    """Each bound may be left out, or be just a number, or be all that there is to the formula."""
    least, greatest = (constant(float(formula.choice.values[end])) for end in (0, -1))
    ends = product((None, least, formula.low), (None, greatest, formula.high))
    forms = [replace(formula, low=low, high=high) for low, high in ends]
    bounds = filter(None, (formula.low, formula.high))
    forms += [Linear(formula.choice, ((1.0, bound),), 0.0, None, None) for bound in bounds]
    codes = formula.codes(points)
    forms.sort(key=lambda form: len(form.text))
    return next(form for form in forms if np.array_equal(form.codes(points), codes))
