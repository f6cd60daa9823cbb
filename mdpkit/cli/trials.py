"""Carrying out what the command `learn` has planned."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

from mdpkit.base.errors import DivergenceError, input_error
from mdpkit.base.log import log
from mdpkit.base.text import quote
from mdpkit.cli.options import ModelOptions
from mdpkit.cli.progress import Activity
from mdpkit.cli.variations import Plan
from mdpkit.learners.learn import check_options, checked_parts, learn
from mdpkit.learners.learner import Learner
from mdpkit.learners.model_task import ModelTask
from mdpkit.learners.registry import LearnerName
from mdpkit.learners.result import Learning
from mdpkit.model.mdp import MDP
from mdpkit.report.experiment import SampledEnvironment, Trial

_POLICY_OPTIONS = ("policy", "behaviour")


def run_trials(
    model: ModelOptions,
    subject: MDP | SampledEnvironment,
    plans: Sequence[Plan],
    shared: Mapping[str, Any],
    activity: Activity,
) -> list[Trial]:
    """Learn by each plan, with the `shared` keywords. A divergence ends only its own trial."""

    @cache
    def policy_named(name: str) -> Any:
        if isinstance(subject, MDP):
            return model.policy(subject, name)
        if name != "uniform":
            raise input_error(
                f"the policy {quote(name)} needs a model, and {subject.name} gives only samples",
                remedy="Use uniform. In Python, a policy may also be a dict or a function.",
            )
        return name

    def options_of(plan: Plan) -> dict[str, Any]:
        names = {key: plan.options[key] for key in _POLICY_OPTIONS if plan.options.get(key)}
        return plan.options | {key: policy_named(name) for key, name in names.items()}

    def learn_by(plan: Plan, **changes: Any) -> Learning:
        options = {**options_of(plan), **shared, **changes}
        method = cast(LearnerName, plan.learner.name)
        if isinstance(subject, MDP):
            return learn(subject, method, **options)
        if plan.learner.is_prediction and not options["policy"]:
            raise input_error(
                f"{method} needs a policy to predict", remedy="Give --policy uniform."
            )
        return learn(subject.env, method, discount=subject.discount, **options)

    trials = []
    with _each_warning_once():
        # The first trial checks its own options. A mistake in another's must not wait for it.
        activity.text = "checking the options"
        for plan in _with_new_values(plans)[1:]:
            if isinstance(subject, MDP):
                _check_in_model(subject, plan.learner, options_of(plan))
            else:
                with suppress(DivergenceError):
                    learn_by(plan, episodes=1, max_steps=1, runs=1)
        for number, plan in enumerate(plans, 1):
            method = plan.learner.name
            stage = f"{method} ({number} of {len(plans)})" if len(plans) > 1 else method
            try:
                result = learn_by(plan, progress=activity.share(stage))
                trials.append(Trial(method, plan.settings, result))
            except DivergenceError as error:
                trials.append(Trial(method, plan.settings, None, str(error)))
    return trials


def _check_in_model(mdp: MDP, learner: Learner, options: Mapping[str, Any]) -> None:
    """Refuse what `learn` would. Even one step of that would first solve the model, to score it."""
    given = {key: value for key, value in options.items() if value is not None}
    if not given.get("record"):
        given.pop("record", None)
    check_options(learner, given)
    task = ModelTask(mdp)
    checked_parts(task, learner, given, task.info(episodes=1, max_steps=None))


def _with_new_values(plans: Sequence[Plan]) -> list[Plan]:
    """Return the plans that are the first with their learner, or with one of its values."""
    seen: set[tuple[str, Any]] = set()
    firsts = []
    for plan in plans:
        choices = {(plan.learner.name, setting) for setting in [None, *plan.settings.items()]}
        if not choices <= seen:
            firsts.append(plan)
            seen |= choices
    return firsts


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Drop a warning that has been logged before, as each trial would repeat it."""
    seen = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        was_seen = message in seen
        seen.add(message)
        return not was_seen

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
