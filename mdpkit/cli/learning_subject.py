"""What `learn` learns in: a model, or a Gymnasium environment that has no table to make one of."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mdpkit.base.errors import SpecError, input_error
from mdpkit.cli.options import ModelOptions
from mdpkit.cli.streams import say
from mdpkit.model.criterion import Unspecified, keywords_of
from mdpkit.model.mdp import MDP
from mdpkit.report.experiment import SampledEnvironment

_USUAL_DISCOUNT = "0.99"
"""An environment has no discount of its own. This is the one that `mdpkit.learn` gives it."""


@contextmanager
def subject_of(model: ModelOptions) -> Iterator[MDP | SampledEnvironment]:
    """Yield the model if there is one, and otherwise the environment, which is closed after."""
    if model.source.kind != "gym":
        yield model.load()
        return
    from mdpkit.readers.gymnasium.reader import registered_environment

    if not model.overrides().has_criterion:
        model = replace(model, discount=_USUAL_DISCOUNT)
    source, overrides = model.source, model.overrides()
    with registered_environment(source.content, overrides, source.limits) as env:
        if hasattr(env.unwrapped, "P") and (mdp := _model_if_table_is_true(model)) is not None:
            yield mdp
            return
        criterion = keywords_of(overrides.criterion(Unspecified(), source.limits))
        discount = criterion["discount"]
        if discount is None or criterion["horizon"] is not None:
            flag = "--average" if model.average else "--horizon"
            raise input_error(
                f"{flag} needs a model, and {source.content} gives only samples",
                remedy="Give --discount, and --max-steps to cut the episodes short.",
            )
        yield SampledEnvironment(env, source.content, discount, source.recorded(overrides))


def _model_if_table_is_true(model: ModelOptions) -> MDP | None:
    from mdpkit.readers.gymnasium.verify import SAMPLE_INSTEAD

    try:
        return model.load()
    except SpecError as error:
        if SAMPLE_INSTEAD not in str(error):
            raise
    say("warning: the environment's table is not true of it, so nothing is scored against that")
    return None
