"""Graphs, plots, the map in the terminal, and data frames."""

import io
import re
import xml.etree.ElementTree as ET

import networkx as nx
import numpy as np
import pygraphviz
import pytest
from models import compiled, listed

import mdpkit
from mdpkit.plots import style
from mdpkit.plots.graph_formats import rendered
from mdpkit.plots.graph_view import natural_rows
from mdpkit.readers.bundled import bundled_specs

HOSTILE = ['a"]; evil [label="', "<b>&amp;</b>", "$x^$ \\N", "-->|`z`", "bell\a"]


@pytest.fixture
def ax():
    return style.panels(1, None)[0]


def solved(name):
    return mdpkit.solve(mdpkit.load(name, observed=True))


def hostile_model():
    return listed(
        *((name, name, HOSTILE[k - 1], 1) for k, name in enumerate(HOSTILE)), discount=0.5
    )


def test_the_graph_has_every_outcome():
    graph = mdpkit.to_networkx(mdpkit.load("recycling-robot"), "optimal")
    assert dict(graph.nodes(data="initial")) == {"high": 1, "low": 0}
    assert graph.nodes["low"]["value"] == pytest.approx(0.9 * 2 / 0.118)
    assert list(graph["low"]["high"].values()) == [
        {"action": "search", "probability": 0.4, "reward": -3, "chosen": 0},
        {"action": "recharge", "probability": 1, "reward": 0, "chosen": 1},
    ]
    assert graph.number_of_edges() == 7


def test_dot_marks_the_policy_the_start_and_the_ends(run):
    graph = pygraphviz.AGraph(string=run("graph", "tmaze", "--policy", "optimal").stdout)
    bold = {
        (edge[0], edge[1], edge.attr["label"].strip())
        for edge in graph.edges()
        if edge.attr["penwidth"] == "2"
    }
    assert bold == {("s1", "s0", "left +1"), ("s2", "s3", "right"), ("s3", "s4", "right +2")}
    assert [node for node in graph if node.attr["peripheries"] == "2"] == ["s0", "s4"]
    assert graph.successors("start") == ["s2"]
    assert graph.get_node("s3").attr["fillcolor"] < graph.get_node("s0").attr["fillcolor"]


def test_a_neighbourhood_and_the_advice_to_ask_for_one(run, tmp_path):
    graph = mdpkit.to_networkx(mdpkit.load("corridor"), around={"cell": 4}, depth=2)
    assert dict(graph.nodes(data="partial")) == {f"cell={k}": k in (2, 6) for k in range(2, 7)}
    done = run("graph", "jacks-car-rental", "-o", "g.svg")
    assert (done.returncode, "--around 'a=0,b=0'" in done.stderr) == (2, True)
    assert run("graph", "cliff", "--around", "row=0,column=0", "-o", "g.graphml").returncode == 0
    assert len(nx.read_graphml(tmp_path / "g.graphml")) == 3


def test_names_stay_text_in_every_format():
    graph = mdpkit.to_networkx(hostile_model())
    shown = {*HOSTILE[:-1], "bell\\x07"}
    texts = {
        node.text
        for node in ET.fromstring(rendered(graph, "svg")).iter("{http://www.w3.org/2000/svg}text")
    }
    assert shown <= texts
    assert set(nx.read_graphml(io.BytesIO(rendered(graph, "graphml")))) == shown
    mermaid = rendered(graph, "mermaid").decode()
    assert mermaid.count('"') == 20
    assert mermaid.count("-->") == 5
    assert "<b>" not in mermaid
    assert "`" not in mermaid


def test_names_stay_text_in_plots_and_notebooks(tmp_path):
    solution = mdpkit.solve(hostile_model())
    style.save(mdpkit.plot(solution)[0], tmp_path / "q.png")
    for result in (solution, solution.mdp, mdpkit.learn(solution.mdp, episodes=2)):
        assert "<td>&lt;b&gt;&amp;amp;&lt;/b&gt;</td>" in result._repr_html_()


@pytest.mark.parametrize("name", bundled_specs())
def test_every_spec_plots_within_its_figure(name):
    figure = mdpkit.plot(solved(name))[0].figure
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert box.x0 >= 0
    assert box.y0 >= 0
    assert box.x1 <= figure.get_figwidth()
    assert box.y1 <= figure.get_figheight()


def test_one_variable_gives_curves():
    values, policy = mdpkit.plot(solved("gambler"))
    assert (values.get_xlabel(), policy.get_ylabel()) == ("capital", "stake(amount)")
    assert values.lines[0].get_xydata()[50] == pytest.approx([50, 0.4])
    assert dict(policy.lines[0].get_xydata().tolist())[50] == 50


def test_two_variables_give_a_heat_map_and_arrows():
    values, policy = mdpkit.plot(solved("maze"))
    cells = values.images[0].get_array()
    assert cells[2, 0] == pytest.approx(0.705308, abs=1e-6)
    assert cells.mask[1, 1]
    assert values.yaxis_inverted()
    arrows = policy.collections[0]
    bottom = np.sign([arrows.U[arrows.Y == 2], arrows.V[arrows.Y == 2]]).T.tolist()
    assert bottom == [[0, 1], [-1, 0], [-1, 0], [-1, 0]]


def test_amounts_are_written_in_their_cells(ax):
    mdpkit.plot_policy(solved("jacks-car-rental"), ax, x="a", y="b")
    assert {text.get_position(): text.get_text() for text in ax.texts}[20, 0] == "5"
    assert "accept" in {text.get_text() for text in mdpkit.plot(solved("access-control"))[1].texts}


def test_more_variables_are_sliced(ax):
    mdp = compiled(
        """
        discount = 0
        variables = { a = [1, 2], b = [10, 20], c = [100, 200] }
        actions.x.reward = "a + b + c"
        """
    )
    mdpkit.plot_values(mdpkit.solve(mdp), ax, x="c", y="a", fix={"b": 20})
    assert ax.images[0].get_array().tolist() == [[121, 221], [122, 222]]
    with pytest.raises(mdpkit.SpecError, match="b cannot be 3"):
        mdpkit.plot(mdpkit.solve(mdp), fix={"b": 3})


SAVING = """
discount = 0
variables.wealth = { values = "[i ** 2 / 30 for i in range(20)]" }
variables.luck = { values = "[-1 / 3, 1 / 3]" }
[actions.save]
choose = { kept = { values = "[i ** 2 / 30 for i in range(20)]" } }
when = "kept <= wealth"
reward = "kept + luck"
"""
WEALTH = np.arange(20) ** 2 / 30


def test_a_small_variable_gives_lines_of_real_values():
    solution = mdpkit.solve(compiled(SAVING))
    values, policy = mdpkit.plot(solution)
    assert [text.get_text() for text in values.get_legend().get_texts()] == ["-0.333", "0.333"]
    assert values.lines[1].get_xydata() == pytest.approx(np.c_[WEALTH, WEALTH + 1 / 3])
    assert policy.get_ylabel() == "save(kept)"
    assert policy.lines[0].get_xydata() == pytest.approx(np.c_[WEALTH, WEALTH])
    # In a heat map, the borders of the cells lie midway between the values.
    mesh = mdpkit.plot(solution, x="luck", y="wealth")[0].collections[0]
    assert mesh.get_coordinates()[1:-1, 0, 1].data == pytest.approx((WEALTH[1:] + WEALTH[:-1]) / 2)


def test_a_few_digits_find_a_grid_point(ax):
    solution = mdpkit.solve(compiled(SAVING))
    mdpkit.plot_values(solution, ax, fix={"luck": -0.33})
    assert ax.lines[0].get_xydata()[:, 1] == pytest.approx(WEALTH - 1 / 3)
    with pytest.raises(mdpkit.SpecError, match=r"nearest value is 0\.3333"):
        mdpkit.plot(solution, fix={"luck": 0.35})


def test_each_choice_has_a_panel_and_other_actions_a_name():
    mdp = compiled(
        """
        discount = 0
        variables.need = { min = 0, max = 11 }
        actions.wait.reward = 0
        [actions.buy]
        choose.units = { min = 0, max = 22, size = 2 }
        reward = "need - 1.5 - 99 * (units != [need, 2 * need])"
        """
    )
    _, first, second = mdpkit.plot(mdpkit.solve(mdp))
    assert (first.get_ylabel(), second.get_ylabel()) == ("buy(units[0])", "buy(units[1])")
    assert second.lines[0].get_ydata().tolist() == [None, None, *range(4, 24, 2)]
    assert second.lines[1].get_xdata().tolist() == [0, 1]
    assert second.get_legend().get_texts()[0].get_text() == "wait"


def test_a_boolean_array_is_drawn_whole():
    mdp = compiled(
        """
        discount = 0
        variables.on = { values = [false, true], size = 4 }
        actions.x.reward = "sum(on[i] * 2 ** (3 - i) for i in range(4))"
        """
    )
    (values,) = mdpkit.plot(mdpkit.solve(mdp))
    assert (values.get_ylabel(), values.get_xlabel()) == ("on[0:2]", "on[2:4]")
    assert [label.get_text() for label in values.get_xticklabels()] == ["00", "01", "10", "11"]
    assert values.images[0].get_array().ravel().tolist() == list(range(16))
    (values,) = mdpkit.plot(mdpkit.solve(mdp), x="on[3]", fix={"on[0]": True, "on[1]": False})
    assert values.images[0].get_array().tolist() == [[8, 9], [10, 11]]


def test_values_at_a_later_time():
    mdp = compiled("horizon = 5\nvariables.x = [1, 2]\nactions.a.reward = 'x * time'")
    (values,) = mdpkit.plot(mdpkit.solve(mdp), time=3)
    assert values.lines[0].get_ydata().tolist() == [7, 14]


@pytest.mark.parametrize(
    ("spec", "around", "lines"),
    [
        ("perishable", "stock=[0,1]", "stock=[0, 1]"),
        ("machines", "up[1]=false", "up=[true, false, true, true, true]"),
        ("household", "assets=0.1,z=-.707", "assets=0.1\\nz=-0.707"),
    ],
)
def test_naming_a_state_with_arrays_or_real_numbers(run, spec, around, lines):
    dot = run("graph", spec, "--around", around, "--depth", "0").stdout
    assert lines in {node.attr["label"] for node in pygraphviz.AGraph(string=dot)}


def test_a_listed_model_gives_q_values_and_a_horizon_a_schedule():
    (bars,) = mdpkit.plot(solved("tmaze"))
    assert [bar.get_height() for bar in bars.patches] == pytest.approx([1, 0.5, 0.5, 0.5, 1, 2])
    assert mdpkit.plot(solved("inventory"))[1].images[0].get_array()[0].tolist() == [3, 2, 0]


def test_the_map_in_the_terminal(run):
    assert "2 ↑ ← ← ←" in run("solve", "maze").stdout


def test_the_bound_by_iteration(ax):
    solution = mdpkit.solve(
        listed(("a", "x", "a", 1), ("b", "x", "b", 0), discount=0.5),
        "value-iteration",
        history=True,
    )
    assert mdpkit.plot_convergence(solution, ax).lines[0].get_ydata()[:3].tolist() == pytest.approx(
        [0.5, 0.25, 0.125]
    )


def test_learning_curves():
    corridor = mdpkit.load("corridor")
    options = {"policy": "rightwards", "step_size": 1, "episodes": 9}
    runs = [
        mdpkit.learn(corridor, "td", runs=2, **options),
        mdpkit.learn(corridor, "monte-carlo", **options),
    ]
    errors, returns = mdpkit.plot_learning(runs)
    assert errors.lines[0].get_ydata()[-2:].tolist() == pytest.approx([0.9**8 / 3, 0])
    assert (len(errors.collections), returns.lines[1].get_ydata()[0]) == (1, pytest.approx(0.9**8))
    assert [text.get_text() for text in returns.get_legend().get_texts()] == ["td", "monte-carlo"]
    _, td_errors = mdpkit.plot_learning(mdpkit.learn(corridor, "td", record=True, **options))
    by_trial = td_errors.images[0].get_array()
    assert by_trial.argmax(axis=1).tolist() == list(range(8, -1, -1))


def test_the_commands_write_pictures(run, tmp_path):
    run("plot", "forest", "-o", "a.pdf")
    run("solve", "forest", "--plot", "b.svg")
    run("learn", "forest", "--episodes", "10", "--plot", "c.png")
    run("sweep", "forest", "--vary", "fire=0.1,0.9", "--plot", "d.svg")
    assert [(tmp_path / name).read_bytes()[1:4] for name in ("a.pdf", "c.png")] == [b"PDF", b"PNG"]
    assert "proven error bound" in (tmp_path / "b.svg").read_text()
    assert "the policy changes" in (tmp_path / "d.svg").read_text()


def test_frames():
    solution = solved("forest")
    assert solution.to_pandas().set_index("age").loc[2, "value"] == pytest.approx(33.484)
    assert solution.mdp.to_pandas()["mean_reward"].tolist() == [0, 0, 0, 1, 4, 2]
    assert list(mdpkit.learn(solution.mdp, episodes=2).to_pandas().columns[-2:]) == [
        "q[wait]",
        "q[cut]",
    ]


@pytest.mark.parametrize("name", ["tmaze", "two starts"])
def test_the_start_arrows_are_short(name):
    if name == "two starts":
        ring = ((str(k), "x", str((k + 1) % 6), 1) for k in range(6))
        mdp = listed(*ring, discount=0.5, initial={"0": 0.5, "3": 0.5})
    else:
        mdp = mdpkit.load(name)
    graph = mdpkit.to_networkx(mdp)
    svg = ET.fromstring(rendered(graph, "svg", natural_rows(mdp, graph)))
    arrows = [
        group.find("{*}path").get("d")
        for group in svg.iterfind(".//{*}g[@class='edge']")
        if group.find("{*}title").text.startswith("start")
    ]
    assert len(arrows) == np.count_nonzero(mdp.initial)
    for arrow in arrows:
        points = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", arrow), float)
        assert np.ptp(points, axis=0).max() < 30
