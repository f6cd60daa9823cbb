"""The commands, sweeps and pictures for partially observable models."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from hidden_models import CLASSIC, TIGER, classic_chain, classic_value, machine, tiger

import mdpkit
from mdpkit import Controller, SpecError
from mdpkit.plots.graph_formats import rendered
from mdpkit.report.grid import rounded_outwards
from mdpkit.report.hidden.steps import step_rows

OPTIMUM = classic_value()


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "tiger.json").write_text(json.dumps(TIGER))
    (tmp_path / "classic.json").write_text(json.dumps({"controller": CLASSIC}))


def test_solve_gives_the_bounds_the_measures_and_the_controller(run, tmp_path):
    assert run("solve", "tiger.json", "--tolerance", 1e-6, "-o", "out.json").returncode == 0
    result = json.loads((tmp_path / "out.json").read_text())
    assert result["lower"] == result["initial_value"] <= OPTIMUM <= result["upper"]
    assert result["error_bound"] == result["upper"] - result["lower"] < 2e-5
    assert result["observed_value"] == pytest.approx(200)
    assert result["information_cost"] == pytest.approx([200 - OPTIMUM] * 2)
    eaten = classic_value(amounts=classic_chain()[2])
    assert result["measures"]["eaten"] == pytest.approx(eaten, rel=1e-3)
    assert result["controller"][0]["action"] == "listen"
    mdpkit.solve(tiger(), tolerance=1e-6).save(tmp_path / "saved.json")
    assert (tmp_path / "saved.json").read_text() == (tmp_path / "out.json").read_text()


def test_a_solve_that_stops_early_still_has_a_result(run):
    done = run("solve", "tiger.json", "--max-iterations", 1, "--tolerance", 1e-9)
    assert done.returncode == 3
    assert "NOT CONVERGED" in done.stdout
    assert "the controller earns" in done.stdout


def test_the_tiger_loads_no_compiler(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "mdpkit", "solve", "tiger.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "optimal value" in done.stdout
    assert "numba\n" not in done.stderr


def test_printed_bounds_are_rounded_outwards():
    assert rounded_outwards(19.3713689, 19.3800001) == ("19.3713", "19.3801")
    assert rounded_outwards(-2.00000012345, -2.0000001) == ("-2.000000124", "-2.0000001")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("solve --q --method value-iteration", "--q, --method do not apply"),
        ("evaluate --policy classic.json --observed", "is a controller"),
        ("plot -o frames.png --iterations", "--iterations does not apply"),
    ],
)
def test_refusals(run, arguments, words):
    command, *options = arguments.split()
    done = run(command, "tiger.json", *options)
    assert done.returncode == 2
    assert words in done.stderr


def test_evaluate_compares_proofs_and_estimates(run):
    arguments = "evaluate tiger.json --policy classic.json --policy qmdp --episodes 200 --seed 3"
    exact, estimate = json.loads(run(*arguments.split(), "--format", "json").stdout)["policies"]
    assert (exact["estimated"], exact["initial_value"]) == (False, pytest.approx(OPTIMUM))
    assert (estimate["estimated"], estimate["error_bound"], estimate["seed"]) == (True, None, 3)
    assert estimate["interval"][0] < OPTIMUM < estimate["interval"][1]


def test_the_log_of_a_simulation(run):
    arguments = "simulate tiger.json --policy classic.json --episodes 40 --max-steps 3 --seed 0"
    rows = list(csv.DictReader(io.StringIO(run(*arguments.split(), "--format", "csv").stdout)))
    chances = {"0": 0.5, "1": 0.85, "2": 0.15, "3": 0.7225 / 0.745, "4": 0.0225 / 0.745}
    assert {row["node"] for row in rows} == set(chances)
    for row in rows:
        assert float(row["belief[tiger=0]"]) == pytest.approx(chances[row["node"]])
        assert row["observation"].startswith("heard") == (row["listens"] == "1.0")


def test_the_log_sums_up_a_belief_in_many_states():
    parity = np.eye(2)[np.arange(32) % 2]
    pomdp = mdpkit.from_arrays([np.eye(32)], np.zeros(32), observations=[parity], horizon=2)
    [batch] = step_rows(mdpkit.simulate(pomdp, episodes=9, seed=0))
    for row in batch.records():
        assert row["belief_entropy"] == pytest.approx(5 - row["step"])
        assert row["belief_in_state"] == pytest.approx(2.0 ** (row["step"] - 5))
        assert row["likeliest_state"] == row["step"] * int(row["state"]) % 2


def test_a_sweep_has_both_bounds_even_where_it_misses_the_tolerance():
    table = mdpkit.sweep(TIGER, {"accuracy": [0.5, 0.85, 1.0]}, workers=1)
    optima = [-1 / 0.05, OPTIMUM, (-1 + 0.95 * 10) / (1 - 0.95**2)]
    for row, optimum in zip(table, optima, strict=True):
        assert row["lower"] <= optimum <= row["upper"]
        assert row["observed_value"] == pytest.approx(200)
    [row] = mdpkit.sweep(TIGER, {"accuracy": [0.85]}, max_iterations=1, tolerance=1e-9)
    assert row["error"]
    assert row["lower"] <= OPTIMUM <= row["upper"]
    [row] = mdpkit.sweep(TIGER, {"accuracy": [0.85]}, observed=True)
    assert row["initial_value"] == pytest.approx(200)


def test_a_sweep_follows_a_controller_at_points_that_an_mdp_would_compile_together():
    accuracies = np.linspace(0.6, 0.9, 16).tolist()
    policy = Controller.from_nodes(CLASSIC)
    table = mdpkit.sweep(TIGER, {"accuracy": accuracies}, policy=policy, workers=1)
    assert table["initial_value"] == pytest.approx(list(map(classic_value, accuracies)))


def test_the_graph_of_a_controller_is_cut_to_its_likeliest_nodes():
    # The node 5 follows only a first hearing that two more contradict.
    nodes = [*CLASSIC, {"action": "listen", "next": {"heard=0": 0, "heard=1": 0}}]
    nodes[3] = {"action": "listen", "next": {"heard=0": 0, "heard=1": 5}}
    whole = mdpkit.to_networkx(tiger(), Controller.from_nodes(nodes))
    assert whole.number_of_edges() == 11
    assert whole[1][3][0] == {"observation": "heard=0"}
    cut = mdpkit.to_networkx(tiger(), Controller.from_nodes(nodes), max_edges=10)
    assert list(cut) == [0, 1, 2, 3, 4]
    assert [node for node, is_cut in cut.nodes(data="partial") if is_cut] == [3]
    assert "the likeliest 5 of the controller's 6 nodes" in cut.name


def test_names_stay_text_in_a_graph():
    odd = '<b>"\x1b[0m'
    row = {"from": "s", "action": odd, "to": "s", "observation": {odd: 0.5, "b": 0.5}}
    pomdp = mdpkit.from_spec({"discount": 0.5, "transitions": [row]})
    nodes = [{"action": odd, "next": {odd: 1, "b": 0}}] * 2
    graph = mdpkit.to_networkx(pomdp, Controller.from_nodes(nodes))
    for kind in ("dot", "mermaid", "graphml"):
        text = rendered(graph, kind).decode()
        assert "\x1b" not in text
        assert '<b>"' not in text


def test_the_plot_over_two_states_is_the_envelope():
    solution = mdpkit.solve(tiger(horizon=1))
    value_axes, action_axes = mdpkit.plot(solution)
    thick = [line for line in value_axes.lines if line.get_linewidth() == 3]
    chances = thick[0].get_xdata()
    drawn = np.nanmax([line.get_ydata() for line in thick], axis=0)
    assert drawn == pytest.approx([solution.value([1 - each, each]) for each in chances])
    assert drawn[len(drawn) // 2] == pytest.approx(-1)
    assert "listen" in [label.get_text() for label in action_axes.get_yticklabels()]
    assert value_axes.get_xlabel() == "probability of tiger=1"


def test_the_plot_over_three_states_and_over_more():
    solution = mdpkit.solve(machine())
    value_axes, _ = mdpkit.plot(solution, time=3, fix={"open": False})
    assert [text.get_text() for text in value_axes.texts] == ["wear=0", "wear=1", "wear=2"]
    with pytest.raises(SpecError, match="no two can be confused"):
        mdpkit.plot(solution)
    four = mdpkit.from_arrays([np.eye(4)], np.arange(4), observations=[np.ones((4, 1))], horizon=1)
    with pytest.raises(SpecError, match="up to 4 can be confused"):
        mdpkit.plot(mdpkit.solve(four))
