"""Which solver serves which criterion."""

from dataclasses import dataclass

from mdpkit.arrays import Array
from mdpkit.errors import mistake
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, ranks_of
from mdpkit.solvers.auto import auto
from mdpkit.solvers.backward_induction import backward_induction
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.converge import converge
from mdpkit.solvers.run import Answer, Method, Run
from mdpkit.solvers.ties import prefer_first


@dataclass(frozen=True)
class Found:
    answer: Answer
    ranks: Array
    next_values: Array | None = None


def optimise(mdp: MDP, bellman: Bellman, method: Method, run: Run, start: Array | None) -> Found:
    if mdp.horizon is not None:
        plan = backward_induction(lambda _: bellman, mdp.horizon, mdp.horizon_values, run)
        return Found(plan.answer, plan.ranks, plan.next_values)
    if mdp.criterion.name != "discounted":
        raise mistake(f"the {mdp.criterion.name} criterion is not supported yet")
    answer = converge(bellman, method, run, start)

    def earned(pairs: Array) -> Answer:
        return converge(bellman.restricted(pairs), auto, run.aside(run.tolerance / 2), answer.values)

    answer = prefer_first(bellman, answer, run, earned)
    return Found(answer, ranks_of(answer.pairs, bellman.offsets)[None])


def follow(mdp: MDP, bellman: Bellman, policy: Policy, method: Method, run: Run) -> Found:
    fixed = bellman.restricted(policy.pairs()) if policy.weights is None else bellman.mixed(policy.weights)
    if mdp.horizon is None or policy.n_times == 1:
        return optimise(mdp, fixed, method, run, None)
    plan = backward_induction(lambda time: bellman.restricted(policy.pairs(time)), mdp.horizon, mdp.horizon_values, run)
    return Found(plan.answer, plan.ranks, plan.next_values)
