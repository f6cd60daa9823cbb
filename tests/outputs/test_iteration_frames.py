"""`plot --iterations`: what each frame shows, against values that are known in closed form."""

import tracemalloc

import numpy as np
import pytest
from models import compiled, listed
from PIL import Image

import mdpkit
from mdpkit.plots.iterates import thinned, value_iterates
from mdpkit.plots.iterations import plot_iterations


def frames_of(mdp, **options):
    """Each frame's label, its bound, and its panels with that of the values first."""
    frames = []
    for ax in plot_iterations(mdp, **options).axes:
        if title := ax.get_title():
            frames.append((title.partition(":")[0], float(title.partition("≤")[2]), []))
        frames[-1][2].append(ax)
    return frames


def heights(ax):
    return np.ma.filled(ax.lines[0].get_ydata(), np.nan)


def test_after_k_sweeps_the_last_k_cells_have_a_value_and_an_action():
    *sweeps, (last_label, _, _) = frames_of(mdpkit.load("corridor"))
    assert [label for label, _, _ in sweeps] == [f"iteration {k}" for k in range(10)]
    assert last_label == "solution"
    exact = 0.9 ** np.arange(8, -1, -1)
    for k, (_, bound, (values, policy)) in enumerate(sweeps):
        is_reached = np.arange(9) >= 9 - k
        assert heights(values)[:9] == pytest.approx(exact * is_reached)
        assert np.isfinite(heights(policy)[:9]).tolist() == is_reached.tolist()
        assert [text.get_text() for text in policy.texts] == ([] if k else ["no action yet"])
        error = 0.9**k if k < 9 else 0
        assert error <= bound <= 1.011 * error + 1e-12
        assert values.get_ylim() == pytest.approx((-0.05, 1.05))


def test_the_maze_after_one_sweep_and_its_one_colour_scale():
    frames = frames_of(mdpkit.load("maze"), frames=4)
    assert {ax.images[0].get_clim() for _, _, (ax,) in frames} == {(-1, 1)}
    label, _, (ax,) = frames[1]
    assert label == "iteration 1"
    assert ax.images[0].get_array()[0].tolist() == pytest.approx([-0.04, -0.04, 0.76, 1])
    arrows = ax.collections[0]
    drawn = np.column_stack([arrows.X, arrows.Y.round(), np.sign(arrows.U), np.sign(arrows.V)])
    # Only the cells beside an end prefer anything yet: to go to the prize, or away from the pit.
    assert drawn.tolist() == [[2, 0, 1, 0], [2, 1, -1, 0], [3, 2, 0, -1]]


@pytest.mark.parametrize("method", [None, "policy-iteration", "q-iteration"])
def test_the_bound_is_for_the_values_that_are_drawn(method):
    """A solve proves the forest in four sweeps, when the iterate itself is still 21 too low."""
    frames = frames_of(mdpkit.load("forest"), method=method, frames=5)
    for _, bound, (values, _) in frames:
        error = np.abs(heights(values) - [26.244, 29.484, 33.484]).max()
        assert error - 1e-12 <= bound <= 1.1 * error + 1e-6


def test_under_a_horizon_the_frames_go_back_to_time_0():
    """Puterman (1994), section 4.6.1."""
    frames = frames_of(mdpkit.load("inventory"))
    assert [label.partition(",")[0] for label, _, _ in frames] == [
        f"time {t}" for t in (3, 2, 1, 0)
    ]
    values = [
        [0, 0, 0, 0],
        [0, 5, 6, 5],
        [2, 6.25, 10, 10.5],
        [67 / 16, 129 / 16, 97 / 8, 227 / 16],
    ]
    assert np.array([heights(axes[0]) for *_, axes in frames]) == pytest.approx(np.array(values))
    assert [heights(axes[1])[0] for *_, axes in frames[1:]] == [0, 2, 3]
    assert len({axes[1].get_ylim() for *_, axes in frames}) == 1


def test_an_action_keeps_its_place_in_frames_that_lack_the_others():
    frames = frames_of(mdpkit.load("recycling-robot"), frames=4)
    names = [label.get_text() for label in frames[0][2][1].yaxis.get_majorticklabels()]
    assert names == ["search", "wait", "recharge"]
    assert [heights(frames[k][2][1]).tolist() for k in (1, 3)] == [[0, 1], [0, 2]]


@pytest.mark.parametrize("method", [None, "policy-iteration"])
def test_a_periodic_average_settles_on_its_relative_values(method):
    mdp = listed(("a", "x", "b", 2), ("b", "x", "a", 0), average=True)
    *_, (_, bound, (values,)), _ = frames_of(mdp, method=method, frames=4)
    assert heights(values) == pytest.approx([0, -1], abs=2e-3)
    assert bound <= 1e-3


def test_continuous_time_ends_near_its_solution():
    *_, (_, _, (last, _)), (_, _, (solved, _)) = frames_of(mdpkit.load("admission"), frames=3)
    assert heights(last) == pytest.approx(heights(solved), rel=0.01)


def test_costs_of_a_given_policy():
    mdp = compiled(
        """
        discount = 0.5
        variables.x = [1, 2]
        actions.cheap.cost = "x"
        actions.dear.cost = "3 * x"
        """
    )
    label, _, (values, policy) = frames_of(mdp, policy="uniform", frames=5)[2]
    assert (label, heights(values).tolist()) == ("iteration 3", [3.5, 7])
    assert np.isnan(heights(policy)).all()  # Neither action is the likelier.


def test_an_infinite_value_grows_and_the_title_says_so():
    figure = plot_iterations(listed(("a", "x", "a", 1), discount=1), frames=5)
    assert [heights(ax)[0] for ax in figure.axes[:-1]] == [0, 1, 2, 3]
    assert "errors leave out 1 infinite value" in figure.get_suptitle()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizon = 2.5\nevents.flip = { rate = 1, next.x = '1 - x' }", "in continuous time"),
        ("discount = 0.5\nactions.a.measures.m = 'x'\nconstraints.few = 'm <= 5'", "constraints"),
    ],
)
def test_what_has_no_iterations_is_refused_by_name(text, message):
    mdp = compiled(f"variables.x = [0, 1]\ninitial.x = 0\n{text}")
    with pytest.raises(mdpkit.SpecError, match=f"{message} has no iterations"):
        plot_iterations(mdp)


def test_a_long_run_is_thinned():
    assert thinned(5, 10) == [1, 2, 3, 4, 5]
    kept = thinned(1000, 30)
    assert (len(kept), kept[:5], kept[-1]) == (30, [1, 2, 3, 4, 5], 1000)
    assert np.diff(kept).min() == 1


def test_a_run_that_would_never_end_is_cut_short_in_little_memory():
    text = "discount = 0.999999\nvariables.x = { min = 0, max = 499 }\nactions.a.reward = 1"
    solution = mdpkit.solve(compiled(text))
    tracemalloc.start()
    *_, last, _ = value_iterates(solution, 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last.label == "iteration 10,000"
    assert last.error_bound == pytest.approx(1e6 * 0.999999**10_000)
    assert peak < 2e6  # All the iterations would take 40 MB.


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("inventory", {"method": "value-iteration"}, "does not solve the finite-horizon"),
        ("maze", {"method": "value-iterations"}, "there is no method"),
        ("maze", {"frames": 2}, "from 3"),
        ("maze", {"frames": 101}, "at most 100"),
        ("maze", {"path": "maze.mp4"}, r"\.gif"),
    ],
)
def test_bad_arguments(spec, options, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        plot_iterations(mdpkit.load(spec), **options)


def test_the_command_animates_and_names_stay_text(run, tmp_path):
    (tmp_path / "odd.toml").write_text(
        """
        name = "$x^$"
        discount = 0.5
        transitions = [
          { from = "$a^$", action = "$b^$", to = "$a^$", reward = 1 },
          { from = "$a^$", action = "stop", to = "$a^$" },
        ]
        """
    )
    assert run("plot", "odd.toml", "--iterations", "--frames", 3, "-o", "a.gif").returncode == 0
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 3
    assert "need --iterations" in run("plot", "maze", "-o", "b.gif").stderr


def test_lines_that_coincide_differ_by_their_dashes():
    spec = {
        "discount": 0.5,
        "variables": {"x": {"min": 0, "max": 11}, "sky": ["dry", "wet"]},
        "actions": {"stay": {"reward": "x"}},
    }
    *_, (_, _, [panel]) = frames_of(mdpkit.from_spec(spec), frames=3)
    assert [line.get_linestyle() for line in panel.lines] == ["-", "--"]
