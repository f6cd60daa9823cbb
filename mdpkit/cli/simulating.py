"""The command `simulate`, and the options that `learn` shares with it."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from mdpkit.base.batches import Batch
from mdpkit.base.output import write_data
from mdpkit.cli.options import (
    ModelOptions,
    PolicyName,
    option,
    with_groups,
)
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.solving import Conclusion, concluding
from mdpkit.model.hidden.pomdp import POMDP

if TYPE_CHECKING:
    from mdpkit.simulation.returns import Returns

_ROW_FILES = (".csv", ".tsv", ".parquet")

Episodes = Annotated[int | None, option("Sampling", "How many episodes.", metavar="N")]
MaxSteps = Annotated[
    int | None, option("Sampling", "Cut an episode after this many steps.", metavar="N")
]
Seed = Annotated[
    int | None, option("Sampling", "By default a fresh one, which is reported.", metavar="N")
]


@with_groups
def simulate(
    *,
    model: ModelOptions,
    policy: PolicyName = None,
    episodes: Episodes = None,
    max_steps: MaxSteps = None,
    seed: Seed = None,
    output: Output,
) -> None:
    """Run episodes of a policy. The CSV output has a row for each step."""
    from mdpkit.cli.hidden.solving import chosen_policy
    from mdpkit.report import sampling as report
    from mdpkit.report.hidden import steps
    from mdpkit.report.hidden.solution import heading
    from mdpkit.report.tables import title
    from mdpkit.simulation.simulate import simulate

    output = output.checked()
    settings: dict[str, Any] = {"episodes": episodes, "max_steps": max_steps, "seed": seed}

    def work(activity: Activity) -> Conclusion:
        mdp = model.load_any()
        activity.text = "reading the policy"
        if isinstance(mdp, POMDP):
            followed, failure = chosen_policy(model, mdp, policy, activity)
            hidden = simulate(mdp, followed, progress=activity.share("simulating"), **settings)
            activity.text = "evaluating"
            return _simulated(hidden, heading(mdp), steps.step_rows(hidden), failure, output)
        followed = model.policy(mdp, policy)
        run = simulate(mdp, followed, progress=activity.share("simulating"), **settings)
        activity.text = "evaluating"
        return _simulated(run, title(mdp), report.step_rows(run), None, output)

    run_with_progress(work)()


def _simulated(
    run: "Returns", heading: str, steps: Iterator[Batch], failure: str | None, output: Output
) -> Conclusion:
    """Find the summary of a simulation, which has the policy's exact value."""
    from mdpkit.report.sampling import simulation_summary, write_simulation

    summary, write_table = simulation_summary(run), partial(write_simulation, run, heading=heading)

    def conclude() -> None:
        with concluding(output, failure) as target:
            if output.has_rows:
                target.write_rows(steps)
            elif output.format == Format.JSON:
                target.write(partial(write_data, summary))
            else:
                target.write(write_table)
            if output.path is not None and output.path.suffix.lower() in _ROW_FILES:
                # The file has only the steps, so the statistics go to the screen.
                Output(Format.TABLE).write(write_table)

    return conclude
