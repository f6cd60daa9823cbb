"""The options of `learn` that belong to learners, and that `--vary` can vary."""

from dataclasses import dataclass
from typing import Annotated, Any

from mdpkit.cli.options import PolicyName, option


def _schedule(text: str) -> Any:
    """Return the declaration of an option that takes a schedule."""
    return option("Learner", f"{text} A number, FROM:TO, or C/n.", metavar="SCHEDULE")


@dataclass(frozen=True)
class LearnerOptions:
    """The options that belong to learners. Each has the name of its keyword in `mdpkit.learn`."""

    policy: PolicyName = None
    behaviour: Annotated[
        str | None,
        option(
            "Learner",
            "The policy that acts, while the values of --policy are learned.",
            "--behaviour",
            "--behavior",
            metavar="NAME",
        ),
    ] = None
    importance: Annotated[
        str | None,
        option(
            "Learner", "For Monte Carlo with --behaviour: weighted or ordinary.", metavar="KIND"
        ),
    ] = None
    features: Annotated[
        str | None,
        option(
            "Learner",
            "In place of a table: tiles, fourier, polynomial or aggregate, with any settings as in "
            "fourier:order=5; or a list in the spec's features.",
            metavar="KIND",
        ),
    ] = None
    initial_weights: Annotated[
        str | None, option("Learner", "What the features' weights start at.", metavar="W,W")
    ] = None
    step_size: Annotated[
        str | None,
        _schedule("By default 8/n over visits, 50/n in continuous time, or to suit the features."),
    ] = None
    epsilon: Annotated[
        str | None,
        _schedule("The chance of exploring; by default 0.5:0.05."),
    ] = None
    temperature: Annotated[str | None, _schedule("Explore by softmax.")] = None
    n: Annotated[
        str | None, option("Learner", "Steps in the return. 2,4 averages two.", "--n", metavar="N")
    ] = None
    weights: Annotated[
        str | None,
        option("Learner", "Of the returns in --n.", metavar="W,W"),
    ] = None
    trace_decay: Annotated[
        float | None, option("Learner", "By default 0.8, or 0 for lstd.", "--lambda")
    ] = None
    trace: Annotated[
        str | None, option("Learner", "accumulating or replacing.", metavar="KIND")
    ] = None
    updates: Annotated[str | None, option("Learner", "online or offline.", metavar="KIND")] = None
    visits: Annotated[
        str | None, option("Learner", "For Monte Carlo: every or first.", metavar="KIND")
    ] = None
    initial_q: Annotated[float | None, option("Learner", "What every estimate starts at.")] = None
    actor_step_size: Annotated[str | None, _schedule("For the policy gradients.")] = None
    secondary_step_size: Annotated[str | None, _schedule("For the second weights of tdc.")] = None
    planning_steps: Annotated[
        int | None, option("Learner", "For Dyna-Q; by default 10.", metavar="N")
    ] = None
    record: Annotated[
        bool, option("Learner", "For prediction: keep each step's TD error and traces.", "--record")
    ] = False
