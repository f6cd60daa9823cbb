"""A reader clicks, slides, types and plays, and sees the numbers that the solver gives."""

import itertools
import math
import re

import numpy as np
import pytest
from pytest import approx

import mdpkit
from mdpkit.explanations.explain import explain
from mdpkit.model.states import state_label
from mdpkit.pages.explore import explore

SIX_DIGITS = {"rel": 1e-5, "abs": 1e-9}


def solved(name, **keywords):
    return mdpkit.solve(mdpkit.load(name, **keywords))


def on_maze(mdp, values):
    grid = np.full((3, 4), np.nan)
    for state, value in zip(mdp.states, values, strict=True):
        grid[state["row"], state["column"]] = value
    return grid


def q_shown(tab):
    return {action: tab.number(q) for action, _, q, _ in tab.rows("choices")}


def successors_shown(tab):
    return {state: float(chance) for state, chance, _ in tab.rows("successors")}


def overlap(one, other):
    """Whether two boxes share more than their edges."""
    return all(
        min(one[at] + one[size], other[at] + other[size]) - max(one[at], other[at]) > 3
        for at, size in (("x", "width"), ("y", "height"))
    )


def tour(tab):
    """Draw every kind of picture and every tab, none of which may give an error."""
    tab.evaluate(
        """() => {
          const choose = (value) => document.querySelector(`[type=radio][value=${value}]`).click();
          for (const value of "map iterations curves learner graph play".split(" ")) choose(value);
        }"""
    )


def test_the_maze_by_mouse_and_by_keyboard(tab):
    solution = solved("maze")
    tab.open(explore(solution, episodes=2))
    assert float(tab.text("start-value")) == approx(solution.initial_value, rel=1e-8)
    assert solution.error_bound <= float(tab.text("bound").split()[5][:-1]) < 1e-8
    np.testing.assert_allclose(tab.drawn("values", "z"), on_maze(solution.mdp, solution.values))

    rule = explain(solution)
    assert tab.text("rule-lines").splitlines() == list(rule.lines)
    assert tab.text("rule-expression") == rule.rule

    tab.click_cell(2, 1, n_columns=4, n_rows=3)
    state = {"row": 1, "column": 2}
    assert tab.text("state-name") == "row=1, column=2"
    assert tab.figures("state-figures")["Optimal action"] == solution.action(state)
    assert q_shown(tab) == approx(solution.q(state), **SIX_DIGITS)

    tab.click("#choices button:text('go(right)')")
    expected = {"row=1, column=3": 0.8, "row=0, column=2": 0.1, "row=2, column=2": 0.1}
    assert successors_shown(tab) == approx(expected)
    tab.press("#successors button:text('row=2, column=2')", "Enter")
    assert tab.text("state-name") == "row=2, column=2"
    assert tab.evaluate("document.activeElement.closest('#successors') !== null")

    tab.focus("#pictures")
    for key in ("ArrowLeft", "ArrowUp"):  # Up passes over the wall.
        tab.keyboard.press(key)
    assert tab.text("state-name") == "row=0, column=1"
    tab.press("input[aria-label=column]", "End")
    assert tab.text("state-name") == "row=0, column=3"
    assert "terminal" in tab.text("choices")

    tab.select_option("#x", label="row")
    np.testing.assert_allclose(tab.drawn("values", "z"), on_maze(solution.mdp, solution.values).T)
    tab.press("[value=solution]", "ArrowRight")
    assert tab.is_visible("#method")

    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.getElementById('first').layout.width < 360")
    for mode in ("learner", "play", "iterations", "solution"):
        tab.choose("mode", mode)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_stepping_through_the_solvers_and_a_learner(tab):
    mdp = mdpkit.load("maze")
    tab.open(explore(mdp, episodes=5, seed=3))
    tab.choose("mode", "iterations")
    tab.click("#iteration .forward")
    # After one sweep, only the cell beside the prize is worth more than one step's reward.
    assert tab.drawn("values", "z")[0] == approx([-0.04, -0.04, -0.04 + 0.8, 1])
    assert "the action has changed in 3 states" in tab.text("iteration-status")
    for method, position in (("Value iteration", 2), ("Policy iteration", 1)):
        name = method.lower().replace(" ", "-")
        history = mdpkit.solve(mdp, name, history=True).history
        tab.select_option("#method", label=method)
        tab.fill("#iteration-slider", str(position))
        assert tab.text_content("#iteration output").startswith("2 of ")
        np.testing.assert_allclose(tab.drawn("values", "z"), on_maze(mdp, history[1].values))
        distance = np.abs(history[1].values - history[-1].values).max()
        bound = float(re.search(r"within (\S+) of", tab.text("iteration-status"))[1])
        assert distance <= bound <= 1.1 * distance
    tab.fill("#iteration-slider", str(len(history) - 2))
    tab.click("#iteration .run")
    tab.wait_for_selector("#first-title:has-text('in the solution')")

    tab.choose("mode", "learner")
    tab.fill("#step-slider", "1")
    assert tab.text("traces") == "The largest traces: 1 at row=2, column=0."
    assert len(tab.drawn("traces", "x")) == 1
    assert "A cell without an arrow has no action, or prefers none yet" in tab.text("caption")
    assert "The TD error was -0.04." in tab.text("learner-status")
    tab.fill("#episode-slider", "4")
    run = mdpkit.learn(mdp, "sarsa-lambda", episodes=5, max_steps=300, seed=3)
    np.testing.assert_allclose(tab.drawn("values", "z"), on_maze(mdp, run.values), rtol=1e-6)


def test_playing_the_t_maze_costs_what_the_gaps_add_up_to(tab):
    tab.open(explore(mdpkit.load("tmaze"), episodes=1))
    tab.locator("#first .nsewdrag").scroll_into_view_if_needed()
    node = tab.locator("#first .point[d*='A26']").first.bounding_box()
    tab.mouse.click(node["x"] + 26, node["y"] + 26)
    assert tab.text("state-name") == "1"

    tab.choose("mode", "play")
    for action in ("left", "right"):  # From 2 to 1 and back, each of which loses a half.
        tab.press(f"#play-actions button:has-text('{action}')", "Enter")
    tab.click("#play-run")
    tab.wait_for_selector("#play-status:has-text('The episode is over in 4')")
    totals = tab.figures("play-totals")
    assert float(totals["Total of the gaps"]) == 0.5 + 0.5 * 0.5
    assert float(totals["Total reward"]) == 2 * 0.5**3 == 1 - 0.75
    assert [row[4] for row in tab.rows("play-log")] == ["0", "0", "0.5", "0.5"]

    tab.click("#play-restart")
    assert tab.figures("play-totals")["Steps"] == "0"
    for _ in range(2):
        tab.press("#play-actions button:has-text('best')", "Enter")
    assert tab.evaluate("document.activeElement.id") == "play-restart"


@pytest.mark.usefixtures("without_rule")
def test_costs_and_actions_that_change_with_time(tab):
    solution = solved("forecast")
    mdp, state = solution.mdp, {"stock": 9}
    tab.open(explore(solution, episodes=2))
    tab.slide("stock", 9)
    tab.slide("time", 7)
    then = solution.at_times(np.full(mdp.n_states, 7))
    assert tab.text("state-name") == "stock=9 at time 7"
    assert float(tab.figures("state-figures")["Cost to go"]) == approx(then.value(state), rel=1e-5)
    assert q_shown(tab) == approx(then.q(state), **SIX_DIGITS)
    assert len(then.q(state)) != len(solution.q(state))
    assert tab.drawn("amounts", "z", "second")[9, 7] == solution.choices(state, 7)["units"]

    model = mdp.at_time(7)
    row = solution.policy.at_time(7).pairs()[mdp.states.index(state)]
    chances = model.transitions[[row]].toarray()[0]
    expected = {state_label(mdp.states[to]): chances[to] for to in np.flatnonzero(chances)}
    assert successors_shown(tab) == approx(expected, rel=1e-3)
    tab.click("#successors button")
    assert tab.text("state-name").endswith("at time 8")

    tab.select_option("#x", label="stock")
    tab.select_option("#y", label="nothing")
    tab.choose("kind", "curves")
    tab.slide("time", 7)
    np.testing.assert_allclose(tab.drawn("curve", "y"), then.values, atol=1e-9)
    tour(tab)


@pytest.mark.usefixtures("without_rule")
def test_the_average_in_continuous_time_with_measures(tab):
    solution = solved("repair-shop")
    state = {"broken": [2, 1]}
    tab.open(explore(solution, around=state, episodes=2))
    figures = tab.figures("state-figures")
    assert float(figures["Gain"]) == approx(solution.value(state), rel=1e-5)
    bias = solution.bias[solution.states.index(state)]
    assert float(figures["Bias"]) == approx(bias, rel=1e-5)
    assert q_shown(tab) == approx(solution.q(state), **SIX_DIGITS)
    measures = {name: float(mean) for name, mean, _ in tab.rows("measures")}
    assert measures == approx(solution.measures)
    assert solution.action(state) in tab.text("key")  # So colour is not all that tells.
    tab.choose("mode", "iterations")
    tab.press("#iteration-slider", "End")
    relative = approx(bias - solution.bias[solution.mdp.start.argmax()], rel=2e-3)
    for _ in ("the solution", "the last iteration"):
        name, shown = next(iter(tab.figures("state-figures").items()))
        assert name.startswith("Relative") and float(shown) == relative
        tab.press("#iteration-slider", "ArrowLeft")
    tour(tab)
    assert "q-learning keeps none" in tab.text("traces")


def test_a_randomised_optimum_is_shown_and_played(tab):
    spec = {
        "discount": 0.5,
        "initial": "a",
        "transitions": [
            {"from": "a", "action": "work", "to": "a", "reward": 1, "measures": {"effort": 1}},
            {"from": "a", "action": "rest", "to": "a"},
        ],
        "constraints": {"tired": "effort <= 0.5"},
    }
    tab.open(explore(mdpkit.from_spec(spec), episodes=2))
    assert {row[0]: row[1] for row in tab.rows("choices")} == {"work": "25%", "rest": "75%"}
    assert tab.rows("constraints") == [["tired", "slack 0", "price 1"]]
    assert "no rule under constraints" in tab.text("rule")
    tour(tab)
    assert "Value iteration is not shown: under constraints" in tab.text("iteration-status")
    for chance in (0.2, 0.3):
        tab.fix_chance(chance)
        tab.click("#play-policy")
    assert [row[2] for row in tab.rows("play-log")] == ["rest", "work"]


@pytest.mark.usefixtures("without_rule")
def test_an_amount_keeps_its_colour_as_a_slider_moves(tab):
    spec = {
        "discount": 0,
        "variables": {"q": {"min": 0, "max": 2, "size": 3}},
        "actions": {"take": {"choose": {"k": [0, 1, 2, 3, 4]}, "reward": "k == q[0] + q[2]"}},
    }
    tab.open(explore(mdpkit.from_spec(spec), episodes=1))
    for held in (0, 2):
        tab.slide("q[2]", held)
        assert tab.drawn("amounts", "z", "second").max() == 2 + held
        assert [tab.drawn("amounts", end, "second") for end in ("zmin", "zmax")] == [0, 4]


def test_infinite_values(tab):
    rows = [
        {"from": "start", "action": "leave", "to": "out", "reward": 1},
        {"from": "start", "action": "fall", "to": "pit"},
        {"from": "pit", "action": "stay", "to": "pit", "reward": -1},
    ]
    spec = {"discount": 1, "initial": "start", "terminal": ["out"], "transitions": rows}
    tab.open(explore(mdpkit.from_spec(spec), episodes=2))
    assert q_shown(tab) == {"leave": 1, "fall": -math.inf}
    tour(tab)
    tab.click("#play-actions button:has-text('fall')")
    tab.click("#play-policy")
    assert tab.figures("play-totals")["Total of the gaps"] == "∞"
    assert tab.figures("state-figures")["Value"] == "-∞"


def test_names_stay_text(tab):
    names = ["</script><i>", "<!--<script>", "%{x} $a$", "__proto__", "<b>&amp;</b>", "constructor"]

    def step(state, action):
        yield 1.0, names[(names.index(state) + 1) % len(names)], names.index(action)

    title = "<img src=x onerror=alert(1)>{{ 7 * 7 }}"
    mdp = mdpkit.from_function(step, names[:3], initial=names[0], discount=0.5, name=title)
    tab.open(explore(mdp, episodes=2))
    assert tab.title() == tab.text_content("h1") == title
    assert [row[0] for row in tab.rows("choices")] == names[2::-1]
    drawn = tab.locator("#first text").all_text_contents()
    assert all(any(text.startswith(name) for text in drawn) for name in names)

    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.getElementById('first').layout.width < 360")
    boxes = [text.bounding_box() for text in tab.locator("#first .textpoint text").all()]
    assert len(boxes) > 2 * len(names)
    assert not any(overlap(*pair) for pair in itertools.combinations(filter(None, boxes), 2))

    tab.choose("kind", "curves")
    assert tab.locator("#first .xtick text").all_text_contents() == names
    tab.locator("#first .point").nth(4).hover(force=True)
    assert tab.locator("#first .hovertext .line").all_text_contents()[::2] == [names[4], names[2]]
    tour(tab)
    assert tab.locator("body i, body img").count() == 0


@pytest.mark.usefixtures("without_rule")
def test_a_slice_of_a_large_model_says_where_it_ends(tab):
    spec = {
        "discount": 0.9,
        "initial": {"x": 0},
        "variables": {"x": {"min": 0, "max": 99_999}},
        "actions": {
            "walk": {"next": {"x": "min(x + 1, 99999)"}, "reward": "x % 3"},
            "leap": {
                "draw": {"far": "bernoulli(0.75)"},
                "next": {"x": "70001 * x % 99991 if far else 0"},
            },
        },
    }
    solution = mdpkit.solve(mdpkit.from_spec(spec))
    tab.open(explore(solution, episodes=2))
    assert "of the 100,000 states, around x=0" in tab.text("notes")
    tab.slide("x", 100)
    assert tab.text("state-name") == "x=100"
    assert q_shown(tab) == approx(solution.q({"x": 100}), **SIX_DIGITS)

    tab.slide("x", 101)
    tab.click("#choices button:text('leap')")
    assert successors_shown(tab) == {"x=0": 0.25, "a state outside the slice": 0.75}
    tab.choose("mode", "play")
    tab.slide("x", 101)
    tab.click("#play-here")
    tab.fix_chance(0.5)
    tab.click("#play-actions button:has-text('leap')")
    assert "the step led to a state outside the slice" in tab.text("play-status")
    tab.choose("mode", "learner")
    assert "The learner is not shown: the model is too large" in tab.text("learner-status")


def test_a_prism_chain_with_a_horizon_in_continuous_time(tab, tmp_path):
    path = tmp_path / "decay.prism"
    path.write_text("ctmc\nmodule m\n s : [0..1];\n [] s=0 -> 2 : (s'=1);\nendmodule\n")
    tab.open(explore(mdpkit.load(path, property="P=? [ F<=1 s=1 ]")))
    assert float(tab.figures("state-figures")["Value"]) == approx(1 - math.exp(-2), rel=1e-5)
    tour(tab)
    assert "Play does not apply" in tab.text("play-status")
    assert "The learner is not shown" in tab.text("learner-status")
    assert "Value iteration is not shown" in tab.text("iteration-status")


@pytest.mark.parametrize("source", ["gym:FrozenLake-v1", "random-walk"])
@pytest.mark.usefixtures("without_rule")
def test_other_sources_of_models(tab, source):
    solution = solved(source, discount=0.9)
    state = solution.states[14]
    tab.open(explore(solution, around=state, episodes=2))
    assert float(tab.figures("state-figures")["Value"]) == approx(solution.value(state), rel=1e-5)
    expected = {str(action): q for action, q in solution.q(state).items()}
    assert q_shown(tab) == approx(expected, **SIX_DIGITS)
    tour(tab)


def test_two_pages_in_one_notebook_keep_apart(tab):
    frame = explore(mdpkit.load("forest"), episodes=1)._repr_html_()
    tab.open_html(f"<!doctype html><link rel=icon href='data:,'>{frame}{frame}")
    first, second = (tab.frame_locator("iframe").nth(at) for at in range(2))
    first.locator("#successors button:text('age=1')").click()
    assert first.locator("#state-name").text_content() == "age=1"
    second.locator("body").scroll_into_view_if_needed()
    second.locator("#state-name:text('age=0')").wait_for()
    assert tab.evaluate("window.Plotly") is None
    assert tab.evaluate("document.querySelector('iframe').contentDocument") is None
