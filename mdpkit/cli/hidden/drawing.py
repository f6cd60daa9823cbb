"""`graph` and `plot` for a POMDP. Each also returns why the solve fell short, if it did."""

from pathlib import Path

from mdpkit.cli.hidden.solving import attempt, chosen_policy
from mdpkit.cli.options import ModelOptions
from mdpkit.cli.progress import Activity
from mdpkit.cli.states import variable_values
from mdpkit.cli.streams import say
from mdpkit.model.hidden.pomdp import POMDP


def graph(
    pomdp: POMDP,
    activity: Activity,
    model: ModelOptions,
    policy: str | None,
    graph_format: str,
    max_edges: int | None,
) -> tuple[bytes, str | None]:
    """Return the content of the file that shows a controller, by default the optimal one."""
    from mdpkit.plots.controller_view import MOST_DRAWN_CONTROLLER_EDGES
    from mdpkit.plots.graph_formats import rendered
    from mdpkit.writers.controller_graph import controller_graph

    followed, failure = chosen_policy(model, pomdp, policy or "optimal", activity)
    activity.text = "drawing"
    drawn = controller_graph(pomdp, followed, max_edges or MOST_DRAWN_CONTROLLER_EDGES)
    if len(drawn) < (n_nodes := drawn.graph["controller_nodes"]):
        say(f"These are the likeliest {len(drawn):,} of {n_nodes:,} nodes. --max-edges gives more.")
    return rendered(drawn, graph_format), failure


def plot(
    pomdp: POMDP, activity: Activity, path: Path, fix: list[str], time: int | None
) -> str | None:
    """Draw the value and the action over the belief."""
    from mdpkit.plots import style
    from mdpkit.plots.belief_space import plot_beliefs, states_to_plot

    fixed = variable_values(pomdp.mdp, fix, "--fix")
    pomdp.mdp.check_criterion()
    states_to_plot(pomdp, fixed, time)  # A model that is too large would take long to solve.
    solution, failure = attempt(pomdp, activity)
    activity.text = "drawing"
    style.save(plot_beliefs(solution, None, fixed, time)[0], path)
    return failure
