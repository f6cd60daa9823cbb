"""What a page holds, above all of a model that is too large for it. No browser is needed."""

import base64
import json
import re
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import mdpkit
from mdpkit.learners.replay import replay
from mdpkit.pages import explore as making
from mdpkit.pages.budget import Budget
from mdpkit.pages.explore import explore


def data_of(page):
    def unpacked(item):
        if "dtype" not in item:
            return item
        return np.frombuffer(zlib.decompress(base64.b64decode(item["bytes"])), item["dtype"])

    text = re.search(r'id="data">(.*?)</script>', page.html)[1]
    return json.loads(text, object_hook=unpacked)


def successors_of(data, choice):
    """The probabilities by the page's state, and that of all the rest."""
    lists, number = data["lists"], data["choices"]["lists"][choice]
    first = lists["counts"][:number].sum()
    own = slice(first, first + lists["counts"][number])
    chances = np.bincount(lists["states"][own], lists["probabilities"][own])
    return chances, lists["outside"][number] + lists["unlikely"][number]


@pytest.fixture
def budget(monkeypatch):
    """A function that makes pages hold less, so that a small model counts as a large one."""
    return lambda **most: monkeypatch.setattr(making, "Budget", lambda: replace(Budget(), **most))


def test_a_factored_model_is_not_multiplied_out():
    mdp = mdpkit.load("jacks-car-rental")
    solution = mdpkit.solve(mdp)
    page = explore(solution, episodes=1)
    assert "transitions" not in vars(mdp)
    assert page.notes == ()
    data = data_of(page)
    chances, rest = successors_of(data, data["stages"]["counts"][:300].sum())
    expected = mdp.transitions[[solution.policy.pairs()[300]]].toarray()[0]
    assert rest == 0
    assert chances == approx(expected, rel=1e-6)


@pytest.mark.usefixtures("without_rule")
def test_dense_rows_and_many_actions_are_cut_to_what_matters_most(budget):
    budget(choices=400, successors=500)
    rng = np.random.default_rng(0)
    mdp = mdpkit.from_arrays(
        rng.dirichlet(np.ones(40), (30, 40)), rng.random((40, 30)), discount=0.5
    )
    solution = mdpkit.solve(mdp)
    page = explore(solution, episodes=1)
    data = data_of(page)
    best_ten = -np.sort(-solution.q_values.reshape(40, 30))[:, :10]
    assert data["choices"]["q"] == approx(best_ten.ravel())
    assert (data["stages"]["omitted"] == 20).all()
    assert data["lists"]["counts"].sum() <= 800
    for choice in range(400):
        chances, rest = successors_of(data, choice)
        assert chances.sum() + rest == approx(1, rel=1e-6)
    assert successors_of(data, 10 * data["model"]["centre"])[1] == 0
    assert "at most 10 actions" in page.notes[0]
    assert "only their likeliest successors" in page.notes[1]


@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.usefixtures("without_rule")
def test_a_long_horizon_keeps_its_first_and_last_times(budget, policy):
    budget(times=6)
    mdp = mdpkit.load("inventory", horizon=40)
    solution = mdpkit.solve(mdp) if policy is None else mdpkit.evaluate(mdp, policy)
    page = explore(solution, episodes=1)
    stages = data_of(page)["stages"]
    assert stages["times"] == [0, 1, 2, 3, 38, 39, 40]
    for time, values in zip(stages["times"], stages["values"].reshape(7, -1), strict=True):
        assert values == approx(solution.at_times(np.full(4, time)).values)
    at_end = solution.at_times(np.full(4, 39)).q_values
    assert sorted(data_of(page)["choices"]["q"][-mdp.n_pairs :]) == approx(sorted(at_end))
    assert "the first 4 and the last 2 of the 40 times" in page.notes[0]


@pytest.mark.usefixtures("without_rule")
def test_a_slice_is_a_box_around_the_chosen_state(budget):
    budget(states=30)
    page = explore(mdpkit.load("perishable"), around={"stock": [8, 0]})
    names = set(data_of(page)["layout"]["names"])
    assert {f"stock=[{old}, {new}]" for old in range(5, 9) for new in range(4)} <= names
    assert len(names) <= 30


@pytest.mark.usefixtures("without_rule")
def test_long_names_that_escape_badly_shrink_the_slice():
    count = 12_000
    names = [f"{number}{'😀' * 200}" for number in range(count)]
    mdp = mdpkit.from_function(
        lambda state, action: [(1, state, 1)],
        ["stay"],
        initial=names[0],
        states=names,
        discount=0.5,
    )
    page = explore(mdp)
    assert len(page.html.encode()) < 15_000_000
    assert "slice" in page.notes[0]


def test_logit_under_a_horizon_has_the_probabilities_of_each_time():
    rows = [
        {"from": "a", "action": name, "to": "a", "reward": pay}
        for name, pay in [("x", 1), ("y", 0)]
    ]
    spec = {"horizon": 2, "logit": 1, "transitions": rows}
    data = data_of(explore(mdpkit.from_spec(spec), episodes=1))
    best = np.e / (1 + np.e)
    assert data["choices"]["weights"] == approx([best, 1 - best] * 2)
    assert data["choices"]["gaps"] == approx([0, 1] * 2)


@pytest.mark.parametrize(
    ("spec", "method"), [("forecast", "sarsa-lambda"), ("conditioning", "td-lambda")]
)
def test_a_replay_ends_where_learn_does(spec, method):
    mdp = mdpkit.load(spec)
    settings = {"episodes": 4, "max_steps": 30, "seed": 1, "policy": None}
    run = replay(mdp, method, **settings, most_steps=1000, most_numbers=10**6)
    values = run.first_values.copy()
    for step in run.steps:
        values[step.changed] = step.values
    recorded = method == "td-lambda"
    learned = mdpkit.learn(mdp, method, **settings, record=recorded)
    assert values[: mdp.n_states] == approx(learned.values)
    assert run.returns == approx(learned.history.returns[0])
    if recorded:
        errors = [record.td_error for record in learned.records]
        assert [step.td_error for step in run.steps] == approx(errors)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"around": "nowhere"}, "there is no state"),
        ({"learner": "sarsa-lamda"}, "sarsa-lambda"),
        ({"episodes": 0}, "episodes"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        explore(mdpkit.load("tmaze"), **keywords)


def test_other_mistakes(monkeypatch):
    with pytest.raises(mdpkit.SpecError, match="a model or a solution, not a str"):
        explore("tmaze")
    with pytest.raises(mdpkit.SpecError, match="does not apply to the average"):
        explore(mdpkit.load("access-control"), learner="sarsa-lambda")
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(mdpkit.SpecError, match="pip install plotly"):
        explore(mdpkit.load("tmaze"))


def test_the_command_says_on_the_page_that_a_solve_missed_its_tolerance(run, tmp_path):
    page = tmp_path / "page.html"
    done = run("explore", "forest", "--set", "fire=0.5", "--around", "age=2", "-o", page)
    assert (done.returncode, done.stderr) == (0, "")
    whole = page.read_text(encoding="utf-8")
    assert 'id="start-value">8.1<' in whole
    assert "fire = 0.5" in whole
    assert data_of(making.Page(whole))["model"]["centre"] == 2
    assert 'id="failure"' not in whole

    done = run("explore", "inventory", "--max-iterations", 1, "-o", page)
    assert done.returncode == 3
    assert page.read_text(encoding="utf-8") == whole
    missed = (tmp_path / "page.unconverged.html").read_text(encoding="utf-8")
    assert "Not converged:</strong> the tolerance 1e-08 was not reached: the limit of 1" in missed


def test_the_command_refuses_another_kind_of_file(run):
    done = run("explore", "forest", "-o", "page.png")
    assert done.returncode == 2
    assert "End it in .html" in done.stderr


def test_a_compound_property_has_its_answer_and_no_pictures(tmp_path):
    path = tmp_path / "coin.prism"
    path.write_text(
        "dtmc\nmodule m\n s : [0..2];\n [] s=0 -> 0.25 : (s'=1) + 0.75 : (s'=2);\nendmodule\n"
    )
    page = explore(mdpkit.load(path, property="1 - P=? [ F s=1 ]"))
    assert '<td class="number">0.75</td>' in page.html
    assert "do not apply to a compound" in page.html
