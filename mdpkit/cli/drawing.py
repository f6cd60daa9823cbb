"""The commands that draw: `graph` and `plot`.

Each imports its libraries only when it runs, so that the help need not wait for them.
"""

import sys
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from mdpkit.base.errors import input_error
from mdpkit.base.output import replacing
from mdpkit.base.text import listing
from mdpkit.cli.options import ModelOptions, PolicyName, with_groups
from mdpkit.cli.output import check_target
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.solving import exit_if_missed
from mdpkit.cli.states import variable_values
from mdpkit.cli.streams import say
from mdpkit.model.domains import spread
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.states import VariableStates
from mdpkit.report.held import held_values
from mdpkit.solvers.arguments import refuse_for_pomdp
from mdpkit.solvers.methods.registry import MethodName
from mdpkit.solvers.solve import evaluate, solve


@with_groups
def graph(
    *,
    model: ModelOptions,
    path: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Ending in .svg, .png, .pdf, .dot, .graphml or .mmd.",
        ),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option("--format", help="Without -o: dot, graphml or mermaid.", metavar="KIND"),
    ] = None,
    policy: PolicyName = None,
    around: Annotated[
        str | None, typer.Option(help="Only near this state, such as x=1,y=2.", metavar="STATE")
    ] = None,
    depth: Annotated[
        int | None,
        typer.Option(help="How many steps before and after; by default 1.", min=0, metavar="N"),
    ] = None,
    only_chosen: Annotated[
        bool,
        typer.Option("--only-chosen", help="Leave out the actions that --policy does not take."),
    ] = False,
    max_edges: Annotated[
        int | None,
        typer.Option(
            help="Refuse a graph with more, or cut a controller to so many.", min=1, metavar="N"
        ),
    ] = None,
    time: Annotated[
        int | None, typer.Option(help="Under a horizon, draw this time.", metavar="T")
    ] = None,
) -> None:
    """Draw the state graph, or a POMDP's controller. A policy adds its actions and its values."""
    from mdpkit.plots.graph_formats import MOST_DRAWN_EDGES, PICTURE_FORMATS, rendered
    from mdpkit.plots.graph_view import natural_rows
    from mdpkit.writers.networkx import MOST_EDGES, to_networkx

    graph_format = _checked_graph_format(kind, path)
    if depth is not None and around is None:
        raise input_error("--depth needs --around")
    if max_edges is None and graph_format in ("dot", "graphml"):
        max_edges = MOST_EDGES // 5

    def work(activity: Activity) -> tuple[bytes, str | None]:
        mdp = model.load_any()
        if isinstance(mdp, POMDP):
            from mdpkit.cli.hidden import drawing

            flags = {"--around": around, "--only-chosen": only_chosen, "--time": time is not None}
            refuse_for_pomdp(flags)
            return drawing.graph(mdp, activity, model, policy, graph_format, max_edges)
        activity.text = "drawing"
        centre: Any = around
        if around is not None and isinstance(mdp.states, VariableStates):
            start = mdp.states[int(mdp.start.argmax())]
            assert isinstance(start, dict)
            given = variable_values(mdp, [around], "--around")
            centre = spread(start) | held_values(given, mdp.states)
        shown = time
        if shown is None and mdp.depends_on_time:
            say("The model uses `time`. This is its graph at time 0: choose another with --time.")
            shown = 0
        state_graph = to_networkx(
            mdp,
            policy and model.policy(mdp, policy),
            around=centre,
            depth=1 if depth is None else depth,
            only_chosen=only_chosen,
            max_edges=max_edges or MOST_DRAWN_EDGES,
            time=shown,
        )
        rows = natural_rows(mdp, state_graph) if graph_format in PICTURE_FORMATS else None
        return rendered(state_graph, graph_format, rows), None

    content, failure = run_with_progress(work)
    if path is None:
        sys.stdout.buffer.write(content)
    else:
        with replacing(path) as out:
            out.buffer.write(content)
    exit_if_missed(failure)


@with_groups
def plot(
    *,
    model: ModelOptions,
    path: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Ending in .png, .svg or .pdf, or with --iterations also .gif.",
        ),
    ],
    policy: PolicyName = None,
    x: Annotated[
        str | None, typer.Option("--x", help="The variable across.", metavar="NAME")
    ] = None,
    y: Annotated[str | None, typer.Option("--y", help="The variable up.", metavar="NAME")] = None,
    fix: Annotated[
        list[str] | None, typer.Option(help="Hold a variable. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    time: Annotated[
        int | None, typer.Option(help="Under a horizon, show this time.", metavar="T")
    ] = None,
    choice: Annotated[
        str | None, typer.Option(help="Of an action's choices, show this one.", metavar="NAME")
    ] = None,
    distributions: Annotated[
        bool,
        typer.Option(
            "--distributions", help="Draw each variable's distribution, or that of --x, instead."
        ),
    ] = False,
    iterations: Annotated[
        bool,
        typer.Option("--iterations", help="Draw a frame for each iteration of the solve instead."),
    ] = False,
    method: Annotated[
        str | None,
        typer.Option(
            help="With --iterations: as for solve; by default value-iteration.", metavar="NAME"
        ),
    ] = None,
    frames: Annotated[
        int | None,
        typer.Option(
            help="With --iterations: the most; by default 12, or 30 in a GIF.", metavar="N"
        ),
    ] = None,
) -> None:
    """Draw the values and the policy: the optimal ones, or those of --policy."""
    from mdpkit.plots import solutions, style
    from mdpkit.plots.distributions import plot_distributions
    from mdpkit.plots.iterations import FORMATS, plot_iterations

    check_target(path)
    if not iterations and (method or frames is not None or path.suffix.lower() == ".gif"):
        raise input_error("--method, --frames and a GIF need --iterations")
    style.check_can_save(path, FORMATS if iterations else style.FORMATS)
    if iterations and (distributions or time is not None):
        raise input_error("--iterations does not go with --distributions or --time")
    if distributions and (y or fix or choice or time is not None):
        raise input_error("--distributions does not go with --y, --fix, --time or --choice")

    def work(activity: Activity) -> str | None:
        mdp = model.load_any()
        if isinstance(mdp, POMDP):
            from mdpkit.cli.hidden import drawing

            flags = {"--policy": policy not in (None, "optimal"), "--x": x, "--y": y}
            flags |= {"--choice": choice, "--distributions": distributions}
            refuse_for_pomdp(flags | {"--iterations": iterations})
            return drawing.plot(mdp, activity, path, fix or [], time)
        mdp.check_criterion()
        fixed = variable_values(mdp, fix or [], "--fix")
        if iterations:
            activity.text = "solving and drawing"
            plot_iterations(
                mdp,
                path,
                method=cast(MethodName | None, method),  # The library checks it.
                policy=None if policy is None else model.policy(mdp, policy),
                frames=frames,
                x=x,
                y=y,
                fix=fixed,
                choice=choice,
            )
            return None
        if policy is None:
            solution = solve(mdp, **activity.watch("solving"))
        else:
            solution = evaluate(mdp, model.policy(mdp, policy), **activity.watch("evaluating"))
        activity.text = "drawing"
        if distributions:
            axes = plot_distributions(solution, x=x)
        else:
            axes = solutions.plot(solution, x=x, y=y, fix=fixed, time=time, choice=choice)
        style.save(axes[0], path)
        return None

    exit_if_missed(run_with_progress(work))


def _checked_graph_format(kind: str | None, path: Path | None) -> str:
    """Settle the format from `--format` and `-o`, and check that the file can be written."""
    from mdpkit.plots.graph_formats import PICTURE_FORMATS, TEXT_FORMATS

    formats = dict(TEXT_FORMATS)
    extension = "dot"
    if path is not None:  # A picture can go only to a file.
        formats |= {name: name for name in PICTURE_FORMATS}
        extension = path.suffix.lower().removeprefix(".")
    graph_format = formats.get(kind or extension)
    if graph_format is None:
        raise input_error(
            f"{kind or path} gives no graph format", remedy=f"Choose from: {listing(formats)}."
        )
    if path is not None:
        check_target(path)
        if extension in formats and formats[extension] != graph_format:
            raise input_error(f"--format {kind} contradicts the name {path}")
    return graph_format
