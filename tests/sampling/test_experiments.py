"""`learn --vary`, `--curve` and `gym:ID`. Expected figures come from separate calls in Python."""

import csv
import io
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import mdpkit
from mdpkit.cli.app import app_for
from mdpkit.cli.learner_options import LearnerOptions
from mdpkit.cli.variations import varied_values

WALK = "random-walk --method td --episodes 6 --runs 3 --seed 1"


def invoked(line, *more):
    """Run the command in this process, so that each rule is compiled only once."""
    words = ["learn", *line.split(), *map(str, more)]
    return CliRunner().invoke(app_for("learn"), words, catch_exceptions=False)


def rows_of(line):
    return list(csv.DictReader(io.StringIO(invoked(line, "--format", "csv").stdout)))


def json_of(line):
    return json.loads(invoked(line, "--format", "json").stdout)


def walk(**options):
    return mdpkit.learn(mdpkit.load("random-walk"), "td", episodes=6, runs=3, seed=1, **options)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture
def drawn(monkeypatch, tmp_path):
    """Run the command with `--plot`, and return the axes of its picture."""
    from mdpkit.plots import style

    saved, save = [], style.save
    monkeypatch.setattr(style, "save", lambda ax, path: (saved.append(ax), save(ax, path)))

    def drawn(line, *more):
        assert invoked(line, *more, "--plot", tmp_path / "plot.svg").exit_code == 0
        return saved[-1].figure.axes

    return drawn


@pytest.mark.parametrize(
    ("text", "flag", "values"),
    [
        ("planning-steps=0,5,50", "planning-steps", [0, 5, 50]),
        ("lambda=0:1:6", "lambda", [0, 0.2, 0.4, 0.6, 0.8, 1]),
        ("trace_decay=0:0.8:3, 0.9,", "lambda", [0, 0.4, 0.8, 0.9]),
        ("epsilon=0.1,0.5:0.05,10/n", "epsilon", [0.1, "0.5:0.05", "10/n"]),
        ("n=[2,4],8,'1,3',8", "n", ["2,4", 8, "1,3"]),
        (
            "features=tiles:tilings=4,tiles=8x4,x=-3..3,fourier:order=5,own,aggregate:10",
            "features",
            ["tiles:tilings=4,tiles=8x4,x=-3..3", "fourier:order=5", "own", "aggregate:10"],
        ),
        ("initial-weights=[1,10],[0,0],5", "initial-weights", ["1,10", "0,0", "5"]),
        ("behavior=uniform,own", "behaviour", ["uniform", "own"]),
        ("policy=007,a:b:c", "policy", ["007", "a:b:c"]),
    ],
)
def test_reading_values(text, flag, values):
    assert varied_values([text], LearnerOptions()) == {flag: values}


def test_each_trial_is_what_a_call_of_its_own_gives():
    line = f"{WALK} --vary n=1,3 --vary step-size=0.1:0.5:2"
    data, rows = json_of(line), rows_of(line)
    assert data["varied"] == ["n", "step-size"]
    settings = [(1, 0.1), (1, 0.5), (3, 0.1), (3, 0.5)]
    for trial, row, (n, step_size) in zip(data["methods"], rows, settings, strict=True):
        run = walk(n=n, step_size=step_size)
        assert trial["options"] == {"n": n, "step-size": step_size}
        assert (int(row["n"]), float(row["step-size"])) == (n, step_size)
        assert trial["error"] == float(row["error"]) == run.error
        assert trial["mean_error"] == pytest.approx(run.history.errors.mean())
        assert trial["history"]["length"] == pytest.approx(run.history.lengths.mean(axis=0))


def test_a_method_that_does_not_use_the_option_runs_once(drawn):
    line = f"{WALK} --method monte-carlo --vary n=1,2"
    assert [(row["method"], row["n"]) for row in rows_of(line)] == [
        *(("td", "1"), ("td", "2"), ("monte-carlo", ""))
    ]
    assert legend_of(drawn(line)[1]) == ["td, n=1", "td, n=2", "monte-carlo"]
    assert legend_of(drawn(line, "--against", "n")[0]) == ["td", "monte-carlo"]


def test_a_divergence_loses_no_other_trial(drawn):
    line = f"{WALK} --vary step-size=9,0.1"
    done = invoked(line)
    assert done.exit_code == 0
    assert "step-size=9" in done.stderr
    assert [row.endswith("diverged") for row in done.stdout.splitlines()[-2:]] == [True, False]
    lost, kept = rows_of(line)
    assert ("diverged" in lost["diverged"], lost["error"], kept["diverged"]) == (True, "", "")
    assert float(kept["error"]) == walk(step_size=0.1).error
    assert [bool(trial["diverged"]) for trial in json_of(line)["methods"]] == [True, False]
    [ax] = drawn(line, "--against", "step-size")
    assert ax.lines[0].get_ydata().mask.tolist() == [False, True]
    assert "step-size=9" in ax.figure.get_supxlabel()
    assert invoked(f"{WALK} --vary step-size=8,9").exit_code == 3


def test_two_options_give_a_line_for_each_value_of_the_first(drawn):
    line = f"{WALK} --vary n=1,3 --vary step-size=0.5,0.1"
    [ax] = drawn(line)
    assert (ax.get_xlabel(), legend_of(ax)) == ("step-size", ["n=1", "n=3"])
    means = [walk(n=3, step_size=size).history.errors.mean() for size in (0.1, 0.5)]
    assert ax.lines[1].get_xydata() == pytest.approx(np.array([[0.1, 0.5], means]).T)
    assert len(drawn(line, "--against", "episode")[0].lines) == 4
    [ax] = drawn(f"{WALK} --step-size 0.1 --vary n=1,4,16,64 --against n --curve steps")
    assert ax.get_xscale() == "log"


def test_curves_as_csv():
    rows = rows_of(f"{WALK} --vary n=1,3 --curve steps,error --score-every 3")
    history = walk(n=3, score_every=3).history
    own = [row for row in rows if row["n"] == "3"]
    assert [int(row["episode"]) for row in own] == [1, 2, 3, 4, 5, 6]
    assert [float(row["steps"]) for row in own] == pytest.approx(history.lengths.mean(axis=0))
    errors = [float(row["error"]) for row in own if row["error"]]
    assert errors == pytest.approx(history.errors.mean(axis=0))


def test_curves_and_labels_in_python():
    runs = [walk(n=1), walk(n=3)]
    steps, values = mdpkit.plot_learning(
        runs, curve=["steps", "policy-value"], labels=["_first", r"$\nope$"]
    )
    assert steps.lines[1].get_ydata().tolist() == runs[1].history.lengths.mean(axis=0).tolist()
    assert legend_of(values) == ["_first", r"\$\nope\$"]
    values.figure.savefig(io.BytesIO())
    for mistake in ({"curve": "step"}, {"labels": ["one"]}, {"axes": [steps]}):
        with pytest.raises(mdpkit.SpecError):
            mdpkit.plot_learning(runs, **mistake)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary lamda=0,1", "Did you mean lambda"),
        ("--vary n", "NAME=VALUE"),
        ("--vary n=", "values with commas"),
        ("--vary n=[1,2", "values with commas"),
        ("--vary n=1:x:3", "FROM:TO:COUNT"),
        ("--vary n=1,2 --n 3", "both given and varied"),
        ("--vary planning-steps=1,2", "td does not use planning_steps"),
        ("--vary n=1:200:200 --vary step-size=0.1:1:200", "combinations"),
        ("--vary n=1,2 -o policy.npz", "a single policy"),
        ("--vary n=1,2 --against lambda", "episode, n"),
        ("--vary n=1,2 --against n", "--plot"),
        ("--curve erors", "error"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        invoked(f"{WALK} {options}")


@pytest.mark.parametrize(
    ("varied", "message"),
    [
        ("step-size=0.1,0.2,-1", "step size"),
        ("features=tiles,tils", "tils"),
        ("policy=uniform,x", "x"),
    ],
)
def test_the_last_value_is_checked_before_the_first_trial(monkeypatch, varied, message):
    monkeypatch.setattr("mdpkit.cli.trials.learn", lambda *_, **__: pytest.fail("a trial ran"))
    with pytest.raises(mdpkit.SpecError, match=message):
        invoked(f"{WALK} --vary {varied}")


BLACKJACK = "gym:Blackjack-v1 --episodes 200 --seed 1"


def test_an_environment_without_a_table(drawn):
    gymnasium = pytest.importorskip("gymnasium")
    env = gymnasium.make("Blackjack-v1", natural=True, sab=False)
    run = mdpkit.learn(env, episodes=200, seed=1, discount=1)
    line = f"{BLACKJACK} --discount 1 --set natural=true --set sab=false"
    data = json_of(line)
    assert (data["name"], data["discount"], data["error"]) == ("Blackjack-v1", 1, None)
    assert data["parameters"] == {"natural": True, "sab": False}
    assert data["history"]["return"] == run.history.returns[0].tolist()
    assert {tuple(each["state"]): each["action"] for each in data["states"]} == run.policy
    assert [float(row["value"]) for row in rows_of(line)] == run.values.tolist()
    assert "steps, last tenth" in invoked(line).stdout
    assert [ax.get_ylabel() for ax in drawn(line)] == ["return while learning", "steps per episode"]
    assert {row["action"] for row in rows_of(f"{BLACKJACK} --method reinforce")} == {"0", "1"}
    predicted = f"{BLACKJACK} --method td --policy uniform"
    assert json_of(f"{predicted} --record")["records"]
    assert len(rows_of(f"{predicted} --vary n=1,2")) == 2
    drawn(predicted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o policy.npz", ".npz file holds a model's policy"),
        ("--curve error", "needs a model"),
        ("--horizon 5", "--horizon needs a model"),
        ("--average", "--average needs a model"),
        ("--method td --policy optimal", "Use uniform"),
        ("--set decks=2", "decks"),
    ],
)
def test_what_needs_a_model(options, message):
    pytest.importorskip("gymnasium")
    with pytest.raises(mdpkit.SpecError, match=message):
        invoked(f"{BLACKJACK} {options}")


def test_an_environment_is_scored_only_against_a_true_table():
    gymnasium = pytest.importorskip("gymnasium")
    # Without ice, the goal's reward of 1 comes with the sixth step.
    lake = json_of("gym:FrozenLake-v1 --set is_slippery=false --episodes 5")
    assert lake["exact_value"] == pytest.approx(0.99**5)
    taxi = max(name for name in gymnasium.registry if name.startswith("Taxi"))
    done = invoked(f"gym:{taxi} --set fickle_passenger=true --episodes 2")
    assert "not true" in done.stderr
    assert "no model" in done.stdout


def test_features_are_scored_beside_the_best_fit_and_the_fixed_point(drawn):
    line = f"{WALK} --features aggregate:3 --initial-weights 1,0,-1"
    run = walk(features="aggregate:3", initial_weights=[1, 0, -1])
    data = json_of(line)
    assert (data["weights"], data["weighted_error"]) == (run.weights.tolist(), run.weighted_error)
    assert data["best_fit"]["values"] == run.best_fit.values.tolist()
    assert data["fixed_point_error"] == run.fixed_point.error
    table = invoked(line).stdout
    for figure in (run.weighted_error, run.best_fit.error, run.fixed_point.error, run.weights[0]):
        assert f"{figure:.6g}" in table

    errors, returns = drawn(line)
    learned, best_fit, fixed_point = (each.get_ydata() for each in errors.lines)
    assert learned.tolist() == pytest.approx(run.history.weighted_errors.mean(axis=0))
    assert (best_fit[0], fixed_point[0]) == (run.best_fit.error, run.fixed_point.error)
    assert legend_of(returns) == ["best fit", "TD fixed point"]
    drawn(f"{line} --runs 1")  # A table's steps would be recorded here, but not those of features.
    assert float(rows_of(f"{line} --curve error")[-1]["weighted_error"]) == run.weighted_error


def test_varying_the_features(drawn):
    line = f"{WALK} --vary features=aggregate:2,aggregate:5"
    best_errors = [walk(features=f"aggregate:{groups}").best_fit.error for groups in (2, 5)]
    rows = rows_of(line)
    assert [row["features"] for row in rows] == ["aggregate:2", "aggregate:5"]
    assert [float(row["best_fit_error"]) for row in rows] == best_errors
    assert [each.get_ydata()[0] for each in drawn(line)[0].lines[2:4]] == best_errors
    [ax] = drawn(line, "--against", "features")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["aggregate:2", "aggregate:5"]


def test_a_behaviour_is_passed_on():
    line = "corridor --method td --policy rightwards --behavior uniform --episodes 6 --seed 1"
    options = {"policy": "rightwards", "behaviour": "uniform", "episodes": 6, "seed": 1}
    run = mdpkit.learn(mdpkit.load("corridor"), "td", **options)
    assert json_of(line)["history"]["length"] == run.history.lengths[0].tolist()


def test_continuous_observations_give_weights(drawn):
    gymnasium = pytest.importorskip("gymnasium")
    env = gymnasium.make("MountainCar-v0", max_episode_steps=30)
    run = mdpkit.learn(env, features="fourier:2", episodes=2, seed=1)
    line = "gym:MountainCar-v0 --set max_episode_steps=30 --features fourier:2"
    line += " --episodes 2 --seed 1"
    data = json_of(line)
    assert (data["states"], data["late_steps"], data["weight_rows"]) == ([], 30, [0, 1, 2])
    assert data["weights"] == run.weights.tolist()
    assert [float(row["weight_2"]) for row in rows_of(line)] == run.weights[2].tolist()
    assert "largest weights" in invoked(line, "--rows", 3).stdout
    drawn(line)


def test_a_note_names_its_trial_and_a_growing_error_gets_a_log_axis(drawn):
    line = "baird --method td,tdc --policy target --behaviour behaviour --features baird"
    line += " --initial-weights 1,1,1,1,1,1,10,1 --step-size 0.01 --episodes 20 --max-steps 100"
    [note] = invoked(line, "--seed", 1).stderr.splitlines()
    assert "semi-gradient TD diverges" in note
    assert note.endswith("(td)")
    assert drawn(line, "--seed", 1)[0].get_yscale() == "log"
