"""The expectations of a model's measures under one policy, by the cheapest way that proves them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.model.criterion import Average, Criterion, Total
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.criteria.measures.chain import Chain
from mdpkit.solvers.criteria.measures.forward import expectations_until_horizon
from mdpkit.solvers.criteria.measures.gains import Gains
from mdpkit.solvers.criteria.measures.one_by_one import (
    Expectation,
    expectation_by_solve,
    expectation_of_chain,
    on_the_clock,
)
from mdpkit.solvers.criteria.measures.visits import Visits
from mdpkit.solvers.operators.of_models import operator_of, solving
from mdpkit.solvers.operators.sparse import as_matrix

_Amounts = tuple[Array, Array | None]
"""An amount for each row of a model, and a bound on the error of each if they have any."""


@np.errstate(all="ignore")
def expected_measures(policy: Policy, tolerance: float) -> dict[str, Expectation]:
    """Each measure's expectation from the start, under the criterion of the policy's model."""
    mdp = policy.mdp
    names = mdp.question.measures
    if mdp.horizon is None:
        with solving(mdp, threads=1, deadline=on_the_clock().deadline) as operator:
            return _of_chain(Chain.of(policy, operator), _measures(mdp), mdp.criterion, tolerance)
    return {
        name: found if found.meets(tolerance) else _backwards(policy, name, tolerance)
        for name, found in zip(names, expectations_until_horizon(policy, names), strict=True)
    }


def _measures(mdp: MDP) -> dict[str, _Amounts]:
    errors = mdp.rounding.measure_errors
    return {name: (mdp.measures[name], errors.get(name)) for name in mdp.question.measures}


def _backwards(policy: Policy, name: str, tolerance: float) -> Expectation:
    mdp = policy.mdp
    operator = operator_of(mdp.at_time(0))
    return expectation_by_solve(
        policy, operator, mdp.criterion, lambda model: model.measures[name], tolerance
    )


def long_run_means(policy: Policy, tolerance: float) -> dict[str, Expectation]:
    """The mean per step of each measure, and under `value` that of the reward or cost."""
    mdp = policy.mdp
    check_has_long_run(mdp)
    if policy.n_times > 1:
        raise input_error(
            "a policy that changes with time has no long run",
            remedy="Evaluate a policy that does not, or give a discount and no horizon.",
        )
    with solving(mdp, threads=1, deadline=on_the_clock().deadline) as operator:
        chain = Chain.of(policy, replace(operator, discount=1.0))
        if not chain.operator.nonterminal.all():
            raise input_error(
                "the process can stop under this policy, so it has no long run",
                remedy="For the totals until it stops, use a discount of 1.",
            )
        amounts = {"value": (mdp.sign * mdp.rewards, mdp.rounding.reward_errors)}
        return _of_chain(chain, amounts | _measures(mdp), Average(), tolerance)


def check_has_long_run(mdp: MDP) -> None:
    """Raise `SpecError` if no policy of this model has means per step."""
    if mdp.depends_on_time:
        raise input_error("a model that uses `time` has no long run")


def _of_chain(
    chain: Chain, amounts: Mapping[str, _Amounts], criterion: Criterion, tolerance: float
) -> dict[str, Expectation]:
    if not chain.operator.whole.n_rows:
        return dict.fromkeys(amounts, Expectation(0.0, 0.0))
    if isinstance(criterion, Total):
        chain = replace(chain, operator=as_matrix(chain.operator))
    is_average = isinstance(criterion, Average)
    shared = Gains(chain, tolerance, on_the_clock()) if is_average else Visits(chain, tolerance)

    def expectation(by_row: _Amounts) -> Expectation:
        paid = chain.paying(*by_row)
        found = shared.expectation(paid)
        if found.meets(tolerance):
            return found
        alone = expectation_of_chain(paid, criterion, chain.start, tolerance)
        return found if found.error < alone.error else alone

    return {name: expectation(by_row) for name, by_row in amounts.items()}
