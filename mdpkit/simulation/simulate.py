"""`simulate`, which runs episodes of a policy."""

import math
from collections.abc import Callable
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.simulation.episodes import EpisodeLog, seed_of
from mdpkit.simulation.hidden.policies import POMDPPolicyLike
from mdpkit.simulation.hidden.result import POMDPSimulation
from mdpkit.simulation.hidden.simulate import simulate_pomdp
from mdpkit.simulation.idle_events import skipping_idle_events
from mdpkit.simulation.lengths import checked_lengths
from mdpkit.simulation.long_run import FOR_EVER, long_run_of
from mdpkit.simulation.result import Simulation, cut_time
from mdpkit.simulation.rollouts import roll_out, shock_totals
from mdpkit.simulation.timed_simulator import AnySimulator, paying_measures, simulator_for
from mdpkit.solvers.arguments import check_model
from mdpkit.solvers.policy_forms import PolicyLike
from mdpkit.solvers.solve import as_policy


class _Settings(TypedDict, total=False):
    episodes: int | None
    max_steps: int | None
    seed: int | None
    progress: Callable[[float], object] | None


@overload
def simulate(mdp: MDP, policy: PolicyLike = None, **settings: Unpack[_Settings]) -> Simulation: ...
@overload
def simulate(
    mdp: POMDP, policy: POMDPPolicyLike = None, **settings: Unpack[_Settings]
) -> POMDPSimulation: ...
def simulate(
    mdp: MDP | POMDP,
    policy: Any = None,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Simulation | POMDPSimulation:
    """Run episodes of a policy, to estimate its value and see how its returns vary.

    Under the average criterion, each episode starts from the distribution that the policy settles
    into. From the model's own start, the mean would include the settling, which no number of
    episodes averages away.

    In continuous time, each step lasts a time that is drawn, or its duration. An episode ends at
    the horizon, or by default when the discount has fallen to 1e-9. Where nearly every event
    changes nothing, a run of those events is one step.

    For a POMDP, the result also has each step's observation and belief. Its episodes always start
    from the prior, and without a discount or a horizon they are cut at 5,000 steps by default.

    Args:
        mdp: The model.
        policy: The policy to follow, in any form that `evaluate` takes.
        episodes: How many episodes to run: by default 1,000, or 200 under the average criterion.
        max_steps: The number of steps after which an episode is truncated. By default it is the
            horizon, or enough for the discount to fall to 1e-9. At discount 1 it is 100,000, and
            under the average criterion 20,000. In continuous time, with a discount or a horizon,
            it is 10,000,000.
        seed: The seed of the random numbers. By default a fresh one, which the result reports.
        progress: A function that is called, now and then, with the share of the episodes done.

    Returns:
        Each episode's return and length, with their statistics and the policy's exact value.

    Raises:
        SpecError: An argument is not valid, or the long-run distribution cannot be found.
        LimitError: The episodes, or without `max_steps` their steps, would be too many.
    """
    if isinstance(mdp, POMDP):
        return simulate_pomdp(mdp, policy, episodes, max_steps, seed, progress)
    return _simulate_mdp(mdp, policy, episodes, max_steps, seed, progress)


def _simulate_mdp(
    mdp: MDP,
    policy: PolicyLike,
    episodes: int | None,
    max_steps: int | None,
    seed: int | None,
    progress: Callable[[float], object] | None,
) -> Simulation:
    check_model(mdp, "simulate")
    episodes, max_steps, step_budget = checked_lengths(mdp, episodes, max_steps)
    followed = as_policy(mdp, policy)
    seed = seed_of(seed)
    sampled = skipping_idle_events(followed)
    long_run = long_run_of(sampled) if mdp.is_average else None
    start = mdp.start if long_run is None else long_run.start
    simulator = simulator_for(sampled.mdp, start, FOR_EVER if long_run else cut_time(mdp))
    n_passes = 1 + len(mdp.question.measures)

    def run(paying: AnySimulator, done: int, step_budget: float = math.inf) -> EpisodeLog:
        """Run all the episodes, as is done once for the reward and once for each measure."""

        def report(share: float) -> None:
            if progress is not None:
                progress((done + share) / n_passes)

        settings = episodes, max_steps, seed
        return roll_out(sampled, paying, *settings, step_budget=step_budget, progress=report)[0]

    def totals_of(log: EpisodeLog) -> Array:
        return log.returns if long_run is None else long_run.averages(log)

    log = run(simulator, 0, step_budget)
    returns = totals_of(log)
    if mdp.question.logit is not None and followed.weights is not None:
        returns = returns + shock_totals(followed, simulator, episodes, max_steps, seed)
    returns = mdp.sign * returns + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    totals = {
        name: totals_of(run(paying, done))
        for done, (name, paying) in enumerate(paying_measures(sampled.mdp, simulator), 1)
    }
    times = np.where(log.times < FOR_EVER, log.times, np.inf)
    n_unsettled = 0 if long_run is None else long_run.count_unsettled(log)
    were_cut = log.truncated & np.isfinite(times)
    return Simulation(
        followed, returns, log.lengths, were_cut, max_steps, seed, start, totals, times, n_unsettled
    )
