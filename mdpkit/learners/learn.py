"""`learn`, which checks its options, fills in the defaults, and starts the runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.checks import checked_integer
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.limits import DEFAULT_LIMITS
from mdpkit.base.log import log
from mdpkit.base.text import listing
from mdpkit.base.threads import available_cores
from mdpkit.learners.features.supplied import FeaturesLike
from mdpkit.learners.gym_tables import ListedGymTask
from mdpkit.learners.gym_task import check_environment
from mdpkit.learners.gym_unlisted import UnlistedGymTask
from mdpkit.learners.learner import Learner, not_for_average
from mdpkit.learners.model_task import ModelTask
from mdpkit.learners.options import (
    ImportanceKind,
    TraceKind,
    UpdateKind,
    VisitKind,
    check_choices,
    described,
)
from mdpkit.learners.parts import Parts
from mdpkit.learners.registry import LearnerName, learner_named, names_taking
from mdpkit.learners.result import Learning, left_out_by_learners
from mdpkit.learners.task import LearningTask, TaskInfo
from mdpkit.learners.training import Run, Trainer
from mdpkit.model.gym_spaces import Numbering
from mdpkit.model.mdp import MDP
from mdpkit.simulation.behaviour import uniform_policy
from mdpkit.simulation.episodes import seed_of
from mdpkit.simulation.schedules import ScheduleLike
from mdpkit.solvers.arguments import check_applies

_EPISODES_IN_A_MODEL = 30_000
_EPISODES_IN_AN_ENVIRONMENT = 3_000
_EPISODES_WHEN_RECORDED = 100
_MOST_LISTED_WITH_FEATURES = 20_000
"""Up to this many observations have their features worked out at once, and their values listed."""
_MAX_CHECKPOINTS = 50
_SCORED_PAIRS = 500_000
"""About the most pairs that a run scores in all, so that scoring does not outweigh learning."""


def learn(
    model: Any,
    method: LearnerName = "q-learning",
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    step_size: ScheduleLike | None = None,
    epsilon: ScheduleLike | None = None,
    temperature: ScheduleLike | None = None,
    n: int | str | Sequence[int] | None = None,
    weights: str | Sequence[float] | None = None,
    trace_decay: float | None = None,
    trace: TraceKind | None = None,
    updates: UpdateKind | None = None,
    visits: VisitKind | None = None,
    initial_q: float | None = None,
    actor_step_size: ScheduleLike | None = None,
    planning_steps: int | None = None,
    secondary_step_size: ScheduleLike | None = None,
    features: FeaturesLike | None = None,
    initial_weights: Any = None,
    policy: Any = None,
    behaviour: Any = None,
    importance: ImportanceKind | None = None,
    record: bool = False,
    discount: float | None = None,
    runs: int = 1,
    score_every: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Learning:
    """Learn from samples alone, and in a model, score the result against the exact answer.

    Learners ignore a model's constraints and its `logit`. They log a warning that says so.

    In continuous time, each step is discounted by the time that it took, and the gain is per unit
    of time. A horizon is then refused.

    A *schedule* is a number; `"a:b"` or `(a, b)`, which goes geometrically from `a` to `b` over
    the episodes; or `"c/n"`, which is `min(1, c / n)`. For a step size, `n` counts the visits of
    the entry that is updated, and otherwise it counts the episodes.

    Args:
        model: An `MDP`, or a Gymnasium environment with discrete actions. Continuous observations
            need `features`.
        method: The learner. The prediction methods `td`, `monte-carlo`, `lambda-return`,
            `td-lambda`, `true-online-td`, `lstd` and `tdc` learn the values of `policy`. The others
            seek the best policy.
        episodes: The number of episodes in a run: by default 30,000, or 3,000 in an environment,
            or 100 with `record`.
        max_steps: The number of steps after which an episode is truncated. By default it is the
            horizon, or 10,000. In a model that never stops it is `2 / (1 - discount)`, kept from
            100 to 10,000, or 1,000 under the average criterion. In continuous time, the former is
            divided by the median length of a step.
        step_size: A schedule of learning rates. By default it is `"8/n"`, or in continuous time
            `"50/n"`, with traces limited to about `(1 - λ) / 2`, and for `monte-carlo` `"1/n"`.
            For `tdc` it starts 4 times lower, and its `c` is 16 times larger. With features the
            default is scaled to suit them, and one that is given is not.
        epsilon: A schedule of the probability of a uniformly random action, by default
            `"0.5:0.05"`.
        temperature: A schedule for exploring by softmax, in place of `epsilon`. Policy gradients
            always use softmax, by default at 1.
        n: For `td` and `sarsa`, the number of rewards in a target, by default 1. Several, as in
            `[2, 4]` or `"2,4"`, give a mean of those targets.
        weights: The weight in that mean of each of `n`. By default they are equal.
        trace_decay: λ, from 0 to 1, by default 0.8, or 0 for `lstd`.
        trace: Whether a visit adds 1 to a trace (`"accumulating"`, the default) or sets it to 1.
        updates: Whether a prediction method changes its values at once (`"online"`, the default)
            or sums the changes until the episode ends.
        visits: Whether Monte Carlo learns from `"every"` visit to a state in an episode, which is
            the default, or only from the first.
        initial_q: What every estimate starts at, by default 0.
        actor_step_size: A schedule of learning rates for a policy gradient's preferences. By
            default it is `step_size` if that is given, and otherwise 0.02.
        planning_steps: For `dyna-q`, the number of simulated updates after each real one, by
            default 10.
        secondary_step_size: For `tdc`, a schedule for the weights that learn the expected TD error.
            By default it is up to 4 times `step_size`.
        features: What takes the place of a table: `"tiles"`, `"fourier"`, `"polynomial"` or
            `"aggregate"`, with any settings, as in `"fourier:order=5"` or `Fourier(order=5)`; the
            name of a list in the spec's `[features]`; a function from a state or an observation to
            a vector; or a matrix with a row for each state.
        initial_weights: With features, what the weights start at: a number for each feature.
        policy: What a prediction method follows, in any form that `evaluate` takes. In an
            environment it is `"uniform"`, or a dict or a function from observation to action.
        behaviour: For off-policy prediction, the policy that acts while `policy` is predicted. In
            an environment it can only be `"uniform"`.
        importance: Whether off-policy Monte Carlo uses `"weighted"` importance sampling, which is
            the default, or `"ordinary"`.
        record: Whether a prediction method keeps each step's TD error and traces, in its first run.
        discount: Only for an environment: by default 0.99, or for one from `to_gymnasium`, that of
            its model.
        runs: The number of independent runs, each from fresh tables.
        score_every: The number of episodes between scores. By default there are up to 50 scores.
        seed: The seed of all runs. By default a fresh one, which the result reports.
        threads: How many runs in a model go at once, by default one a core. It does not change
            the result.
        progress: A function that is called, now and then, with the share of the work done.

    Returns:
        The first run's values and policy, and the history of every run.

    Raises:
        SpecError: An argument is not valid, the method does not use an option that was given, or
            the method does not apply to the model's criterion.
        LimitError: The tables or the history would be too large.
        DivergenceError: The values grew far beyond any possible return.
    """
    if not hasattr(model, "observation_space"):  # The environment of a POMDP will do.
        check_applies(model, "learn")
    learner = learner_named(method)
    learner_options = {
        "step_size": step_size,
        "initial_q": initial_q,
        "policy": policy,
        "updates": updates,
        "record": record or None,
        "n": n,
        "weights": weights,
        "visits": visits,
        "trace_decay": trace_decay,
        "trace": trace,
        "epsilon": epsilon,
        "temperature": temperature,
        "actor_step_size": actor_step_size,
        "planning_steps": planning_steps,
        "secondary_step_size": secondary_step_size,
        "features": features,
        "initial_weights": initial_weights,
        "behaviour": behaviour,
        "importance": importance,
    }
    given = {option: value for option, value in learner_options.items() if value is not None}

    check_options(learner, given)
    max_steps = None if max_steps is None else checked_integer(max_steps, "max_steps")
    task = _task_of(model, discount, features is not None, max_steps)
    runs = checked_integer(runs, "runs")
    seed = seed_of(seed)
    episodes = (
        _default_episodes(task, record)
        if episodes is None
        else checked_integer(episodes, "episodes")
    )
    info = task.info(episodes, max_steps)
    _check_limits(task, info, runs)

    parts = checked_parts(task, learner, given, info)
    trainer = Trainer(task, learner, parts, _checkpoints(info, score_every), runs, progress)
    threads = available_cores() if threads is None else checked_integer(threads, "threads")

    run_seeds = np.random.SeedSequence(seed).spawn(runs)
    if runs > 1 and task.is_compiled:
        finished = _run_on_threads(trainer, run_seeds, threads)
    else:
        finished = [trainer.run(run_seed) for run_seed in run_seeds]
    return trainer.result(finished, seed)


def _task_of(
    model: Any, discount: float | None, has_features: bool, max_steps: int | None
) -> LearningTask:
    if not isinstance(model, MDP):
        return _environment_task(model, discount, has_features, max_steps)
    if discount is not None:
        raise input_error("a model has its own criterion", remedy="Give the discount to load.")
    for note in left_out_by_learners(model):
        log.warning(note)
    return ModelTask(model)


def _environment_task(
    env: Any, discount: float | None, has_features: bool, max_steps: int | None
) -> LearningTask:
    check_environment(env)
    try:
        n_observations: float = Numbering(env.observation_space).size
    except SpecError:
        if not has_features:
            raise input_error(
                f"the space {env.observation_space} is not discrete, so no table can hold it",
                remedy="Give features (--features), such as tiles.",
            ) from None
        n_observations = math.inf
    if has_features and n_observations > _MOST_LISTED_WITH_FEATURES:
        return UnlistedGymTask(env, discount, max_steps)
    return ListedGymTask(env, discount)


def _default_episodes(task: LearningTask, record: bool) -> int:
    if record:
        return _EPISODES_WHEN_RECORDED
    return _EPISODES_IN_A_MODEL if task.is_compiled else _EPISODES_IN_AN_ENVIRONMENT


def _check_limits(task: LearningTask, info: TaskInfo, runs: int) -> None:
    """Refuse a history or a trajectory that would be too large to hold."""
    limits = task.mdp.limits if task.mdp else DEFAULT_LIMITS
    sizes = {"episodes in all": runs * info.episodes, "steps in an episode": info.max_steps}
    for what, size in sizes.items():
        if size > limits.max_transitions:
            raise limits.exceeded("max_transitions", f"there can be {size:,} {what}")


def check_options(learner: Learner, options: Mapping[str, Any]) -> None:
    """Refuse an option that the learner does not use, and options that do not go together."""
    for option in options:
        if not learner.takes(option):
            raise input_error(
                f"{learner.name} does not use {described(option)}",
                remedy=f"It is for: {listing(names_taking(option), 30)}.",
            )
    check_choices(options)


def checked_parts(
    task: LearningTask, learner: Learner, options: Mapping[str, Any], info: TaskInfo
) -> Parts:
    """Check the options' values before any scoring, and return the parts that they ask for."""
    if "features" in options:
        info = replace(info, features=task.features(options["features"], not learner.is_prediction))
    if info.is_average and not learner.applies_to_average:
        raise not_for_average(learner.name)
    parts = Parts(info, options, uniform_policy(info.layout))
    # Building a rule checks the values that it reads. Episodes of one step keep this one small.
    learner.build(replace(parts, task=replace(info, max_steps=1)))
    if learner.is_prediction:
        parts = replace(parts, followed_policy=task.follow(options.get("policy")))
    if "behaviour" in options:
        followed, ratios = task.behave(options["behaviour"])
        parts = replace(parts, followed_policy=followed, ratios=ratios)
    return parts


def _checkpoints(info: TaskInfo, score_every: int | None) -> Array:
    """Return the numbers of episodes after which to score. The last is the end of the run."""
    if score_every is None:
        table_size = info.layout.n_pairs * info.n_times
        n_checkpoints = min(_MAX_CHECKPOINTS, 1 + _SCORED_PAIRS // (1 + table_size))
        interval = math.ceil(info.episodes / n_checkpoints)
    else:
        interval = checked_integer(score_every, "score_every")
    return np.append(np.arange(interval, info.episodes, interval), info.episodes)


def _run_on_threads(
    trainer: Trainer, seeds: list[np.random.SeedSequence], threads: int
) -> list[Run]:
    """Do a run for each seed. If one fails, those that have not started are cancelled."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(trainer.run, seeds))
    finally:
        pool.shutdown(cancel_futures=True)
