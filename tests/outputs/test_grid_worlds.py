"""Grid worlds: which models get arrows, where those point, and what else is marked."""

import io
import itertools

import numpy as np
import pytest
from models import compiled

import mdpkit
from mdpkit.plots import style
from mdpkit.report.policy_map import write_map
from mdpkit.report.slices import slice_of

SIDES = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}
KING = SIDES | {"NE": (1, 1), "north-west": (-1, 1), "down_right": (1, -1), "sw": (-1, -1)}
WIND = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
LAKE = ["SFFF", "FHFH", "FFFH", "HFFG"]


def nameless(moves):
    return {f"a{number}": move for number, move in enumerate(moves.values())}


def windy(moves, wind=WIND, gust="0", more=""):
    """Sutton and Barto's example 6.5, with their exercises 6.9 and 6.10."""
    actions = "".join(
        f"""
        [actions.{name}]
        draw.gust = "categorical([1 / 3, 1 / 3, 1 / 3])"
        next.row = "clip(row - ({dy}) - wind[column] - ({gust}), 0, 6)"
        next.column = "clip(column + ({dx}), 0, 9)"
        reward = -1
        """
        for name, (dx, dy) in moves.items()
    )
    return compiled(
        f"""
        discount = 0.99
        terminal = "row == 3 and column == 7"
        {more}
        parameters.wind = {wind}
        variables.row = {{ min = 0, max = 6 }}
        variables.column = {{ min = 0, max = 9 }}
        {actions}
        """
    )


def lake(moves, chances="[1 / 3, 1 / 3, 1 / 3]"):
    """Gymnasium's frozen lake. The chances are to go ahead, and to slip to either side."""
    actions = "".join(
        f"""
        [actions.{name}]
        draw.veer = "categorical({chances})"
        next.row = "clip(row - [{dy}, {dx}, {-dx}][veer], 0, 3)"
        next.column = "clip(column + [{dx}, {-dy}, {dy}][veer], 0, 3)"
        reward = "map[next.row][next.column] == 'G'"
        """
        for name, (dx, dy) in moves.items()
    )
    return compiled(
        f"""
        discount = 0.99
        initial = {{ row = 0, column = 0 }}
        terminal = "map[row][column] in 'HG'"
        parameters.map = {LAKE}
        variables = {{ row = [0, 1, 2, 3], column = [0, 1, 2, 3] }}
        {actions}
        """
    )


def stocks(orders, demand):
    """Two products, each with its own demand."""
    actions = "".join(
        f"""
        [actions.order_{a}_{b}]
        draw = {{ d = "{demand}", e = "{demand}" }}
        next = {{ a = "clip(a + {a} - d, 0, 7)", b = "clip(b + {b} - e, 0, 7)" }}
        """
        for a, b in orders
    )
    variables = "variables = { a = { min = 0, max = 7 }, b = { min = 0, max = 7 } }"
    return compiled(f"discount = 0.9\n{variables}\n{actions}")


def arrows_of(mdp, **axes):
    return {str(mdp.actions[action]): move for action, move in slice_of(mdp, **axes).arrows.items()}


def text_map(mdp):
    out = io.StringIO()
    write_map(mdpkit.solve(mdp), out)
    return out.getvalue()


@pytest.mark.parametrize("rename", [dict, nameless])
@pytest.mark.parametrize("gust", ["0", "(gust - 1) * (wind[column] > 0)"])
@pytest.mark.parametrize("moves", [SIDES, KING, KING | {"wait": (0, 0)}], ids=len)
def test_wind_does_not_bend_the_arrows(moves, gust, rename):
    assert arrows_of(windy(rename(moves), gust=gust)) == rename(moves)


@pytest.mark.parametrize("moves", [SIDES, nameless(SIDES), KING, {"left": (-1, 0), "e": (1, 0)}])
def test_a_wind_that_blows_everywhere(moves):
    assert arrows_of(windy(moves, wind=[1] * 10)) == moves


@pytest.mark.parametrize("rename", [dict, nameless])
@pytest.mark.parametrize("chances", ["[1 / 3, 1 / 3, 1 / 3]", "[0.2, 0.4, 0.4]", "[0.7, 0.3, 0]"])
def test_slips_do_not_bend_the_arrows(chances, rename):
    assert arrows_of(lake(rename(SIDES), chances)) == rename(SIDES)


def test_a_name_says_the_aim_where_most_moves_slip_one_way():
    assert arrows_of(lake(SIDES, "[0.35, 0.65, 0]")) == SIDES


@pytest.mark.parametrize("slip", [0, 0.3, 0.45])
def test_the_maze_with_any_slip(slip):
    maze = mdpkit.load("maze", parameters={"slip": slip})
    assert arrows_of(maze) == {f"go({name})": move for name, move in SIDES.items()}


def test_arrows_follow_the_axes_when_those_are_exchanged():
    moves = {"right": (1, 0), "down": (0, -1)}
    mdp = windy(moves, wind=[0] * 10)
    assert arrows_of(mdp) == moves
    assert arrows_of(mdp, x="row", y="column") == {"right": (0, 1), "down": (1, 0)}


@pytest.mark.parametrize(
    "demand", ["bernoulli(0.1)", "bernoulli(0.5)", "bernoulli(0.9)", "binomial(2, 0.5)"]
)
@pytest.mark.parametrize(
    "orders",
    [
        [(0, 0), (1, 0), (0, 1)],
        [(0, 0), (1, 0), (0, 1), (1, 1)],
        list(itertools.product(range(3), repeat=2)),
    ],
    ids=len,
)
def test_an_inventory_is_no_walk(orders, demand):
    assert arrows_of(stocks(orders, demand)) == {}


@pytest.mark.parametrize(
    "spec", ["jacks-car-rental", "access-control", "perishable", "repair-shop", "household"]
)
def test_other_models_with_two_variables_are_no_walks(spec):
    assert arrows_of(mdpkit.load(spec)) == {}


def test_the_text_map_has_the_known_policy_of_the_lake():
    rows = [line.split()[1:] for line in text_map(lake(nameless(SIDES))).splitlines()[2:6]]
    assert ["".join(row) for row in rows] == ["←↑↑↑", "←*←*", "↑↓←*", "*→↓*"]


STUCK = """
discount = 0.5
initial = { lane = 1, x = 0, y = 0 }
variables = { lane = [0, 1, 2], x = [0, 1, 2], y = [0, 1] }
actions.rest.reward = "x"
actions.go.next = { x = "min(x + 1, 2)", y = "%s" }
"""


def test_a_variable_that_never_changes_has_no_axis():
    flat, line = (mdpkit.solve(compiled(STUCK % y)) for y in ("1 - y", "y"))
    values, _ = mdpkit.plot(line)
    assert (values.get_xlabel(), values.get_legend()) == ("x", None)
    assert values.lines[0].get_ydata().tolist() == pytest.approx([1, 2, 4])
    assert [ax.get_xlabel() for ax in mdpkit.plot_distributions(line)] == ["x"]
    assert text_map(line.mdp) == ""

    values, _ = mdpkit.plot(flat)
    assert (values.get_xlabel(), values.get_ylabel()) == ("x", "y")
    assert "by y (rows) and x (columns)" in text_map(flat.mdp)
    assert slice_of(flat.mdp, fix={"x": 0}).cells.shape == (1, 1)


def test_nor_has_one_that_the_held_variables_decide():
    mdp = compiled(
        """
        discount = 0.5
        initial = { a = 0, b = 0, c = 0 }
        variables = { a = [0, 1], b = [0, 1, 2], c = [0, 1] }
        actions.flip.next = { a = "1 - a", c = "1 - c" }
        actions.turn.next = { b = "(b + 1) % 3" }
        """
    )
    grid = slice_of(mdp)
    assert (grid.x.name, grid.y, grid.fixed) == ("b", None, {"a": 0, "c": 0})
    assert np.shape(grid.cells) == (1, 3)


def marks(solution, **options):
    """What the policy's panel marks: cells as (column, row), and the path's corners in order."""
    ax = mdpkit.plot_policy(solution, style.panels(1, None)[0], **options)
    found = {}
    for drawn in ax.collections[1:]:
        if drawn.get_label() == "likeliest path":
            steps = drawn.get_segments()
            points = [steps[0][0], *(step[1] for step in steps)]
        else:
            points = drawn.get_offsets()
        found[drawn.get_label()] = [tuple(point) for point in points]
    assert set(found) <= {text.get_text() for text in ax.get_legend().get_texts()}
    return found


def test_the_maze_has_its_start_its_ends_and_its_path():
    assert marks(mdpkit.solve(mdpkit.load("maze"))) == {
        "start": [(0, 2)],
        "terminal": [(3, 0), (3, 1)],
        "likeliest path": [(0, 2), (0, 1), (0, 0), (1, 0), (2, 0), (3, 0)],
    }


def test_the_path_through_the_wind_has_the_known_15_steps():
    solution = mdpkit.solve(windy(SIDES, more="initial = { row = 3, column = 0 }"))
    path = marks(solution)["likeliest path"]
    assert (len(path) - 1, path[3:7], path[-1]) == (15, [(3, 3), (4, 2), (5, 1), (6, 0)], (7, 3))


def test_the_path_ends_where_most_runs_do():
    """14 in 17 runs reach the goal, though one into a hole is likelier than any that does."""
    path = marks(mdpkit.solve(lake(SIDES)))["likeliest path"]
    assert path == [(0, 0), (0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 3)]


def test_a_path_that_cannot_end_stops_when_it_closes_a_loop():
    maze = mdpkit.load("maze", parameters={"slip": 0}, discount=0.9)
    circling = mdpkit.evaluate(maze, lambda state: "go(up)" if state["row"] else "go(down)")
    assert marks(circling)["likeliest path"] == [(0, 2), (0, 1), (0, 0), (0, 1)]
    assert "likeliest path" not in marks(mdpkit.evaluate(maze, lambda state: "go(left)"))


def test_under_a_horizon_the_path_has_so_many_steps():
    maze = mdpkit.load("maze", horizon=2)
    solution = mdpkit.evaluate(maze, lambda state: "go(right)")
    assert marks(solution)["likeliest path"] == [(0, 2), (1, 2), (2, 2)]
    assert "likeliest path" not in marks(solution, time=1)
