"""The features of models and of observation spaces, against their definitions."""

import math
from collections import namedtuple
from itertools import product

import numpy as np
import pytest
from scipy import sparse

import mdpkit
from mdpkit import Aggregate, Fourier, Polynomial, Tiles
from mdpkit.learners.features.notation import parse_kind
from mdpkit.learners.features.of_model import features_of
from mdpkit.learners.features.of_space import encoder_of

spaces = pytest.importorskip("gymnasium.spaces")

KINDS = ["tiles", "aggregate", "fourier", "polynomial"]


def model(terminal=False, **variables):
    """Every combination of the variables is a state. A number stands for the values below it."""
    domains = {
        name: {"min": 0, "max": domain - 1} if isinstance(domain, int) else domain
        for name, domain in variables.items()
    }
    spec = {"discount": 0.9, "variables": domains, "terminal": terminal, "then": [{"reward": 1}]}
    return mdpkit.from_spec(spec)


def named(*names):
    return mdpkit.from_arrays([np.eye(len(names))], np.ones(len(names)), discount=0.9, states=names)


def cube(n_variables):
    return spaces.Box(0, 1, (n_variables,), np.float64)


def dense(mdp, given):
    return features_of(mdp, given).matrix.toarray()


def vector(encoder, observation):
    indices, amounts = encoder.encode(observation)
    assert (indices.dtype, amounts.dtype) == (np.int64, np.float64)
    assert len(indices) <= encoder.width
    assert (np.diff(indices) > 0).all()
    return np.bincount(indices, amounts, encoder.size)


def test_ten_groups_of_a_hundred():
    found = features_of(model("x == 0 or x == 1001", x=1002), "aggregate")
    expected = np.pad(np.eye(10).repeat(100, axis=0), [(1, 1), (0, 0)])
    assert np.array_equal(found.matrix.toarray(), expected)
    assert (found.names[1], found.names[-1]) == ("x=101..200", "x=901..1000")
    assert found.description == "aggregate (10 groups)"


def test_a_point_on_an_edge_is_in_the_upper_group_whatever_the_rounding():
    mdp = model(x={"min": -1.2, "max": 0.6, "points": 91})
    groups = dense(mdp, "aggregate:30").argmax(axis=1)
    assert groups.tolist() == [min(point // 3, 29) for point in range(91)]


def test_few_values_get_a_group_each():
    assert np.array_equal(dense(model(x=3, y=[False, True]), "aggregate"), np.eye(6))


@pytest.mark.parametrize(("tilings", "steps"), [(8, (1, 3)), (3, (1, 5))])
def test_two_states_share_the_tiles_that_the_offsets_say(tilings, steps):
    # With 4 tiles over 0..23 and 0..29, a tile is 23/4 or 29/4 wide. The top is in the last tile.
    def cell(value, top, offset):
        return (4 * value * tilings + offset * top - (value == top)) // (top * tilings)

    cells = np.array(
        [
            [
                10 * cell(x, 23, t * steps[0] % tilings) + cell(y, 29, t * steps[1] % tilings)
                for t in range(tilings)
            ]
            for x, y in product(range(24), range(30))
        ]
    )
    found = features_of(model(x=24, y=30), Tiles(4, tilings)).matrix
    assert found.shape == (720, tilings * 25)
    assert set(found.data) == {1}
    assert np.array_equal((found @ found.T).toarray(), (cells[:, None] == cells).sum(axis=2))


def test_hashed_tiles_stay_apart_within_a_state_and_seldom_collide():
    mdp = model(x=20, y=20)
    plain, hashed = (features_of(mdp, Tiles(memory=size)).matrix for size in (None, 320))
    assert (hashed.shape[1], set(hashed.sum(axis=1)), set(hashed.data)) == (320, {8}, {1})
    extra = (hashed @ hashed.T - plain @ plain.T).toarray()
    assert extra.min() == 0
    assert extra.mean() < 2 * 8 / 40  # By chance, two tiles share one of 40 slots 1 time in 40.


def test_fourier_terms():
    x, y = np.array(list(product(np.linspace(0, 1, 7), np.linspace(0, 1, 5)))).T
    terms = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (2, 1)]
    found = features_of(model(x=7, y=5), "fourier:2x1")
    expected = np.column_stack([np.cos(np.pi * (a * x + b * y)) for a, b in terms])
    assert found.matrix.toarray() == pytest.approx(expected)
    assert found.names[::5] == ["1", "cos(pi * (2 * x + y))"]


def test_polynomial_terms():
    x, y = np.array(list(product(np.linspace(0, 1, 7), [0, 0.1, 1]))).T
    found = features_of(model(x=7, y=[10, 11, 20]), "polynomial:2")
    expected = np.column_stack([x**0, x, y, x * x, x * y, y * y])
    assert found.matrix.toarray() == pytest.approx(expected)
    assert list(found.names) == ["1", "x", "y", "x ** 2", "x * y", "y ** 2"]


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        (Polynomial(4), math.comb(5 + 4, 4)),
        (Fourier(2), 3**5),
        (Fourier(3, coupling=2), 1 + 5 * 3 + math.comb(5, 2) * 9),
        (Fourier(0), 1),
        (Tiles(variables=[0, "x3"]), 8 * 9 * 9),
    ],
)
def test_sizes(kind, size):
    encoder = encoder_of(cube(5), kind)
    assert encoder.size == len(set(encoder.names)) == size


@pytest.mark.parametrize("kind", ["fourier:9", "polynomial:9"])
def test_no_term_repeats_what_lower_ones_make(kind):
    found = dense(model(x=3, on=[False, True]), kind)
    assert found.shape[1] == np.linalg.matrix_rank(found) == 6


@pytest.mark.parametrize("kind", KINDS)
def test_each_label_has_its_own_copy(kind):
    alone = dense(model(x=30), kind)
    found = dense(model(colour=["red", "green", "blue"], x=30), kind)
    assert found @ found.T == pytest.approx(np.kron(np.eye(3), alone @ alone.T))


def test_an_array_is_several_variables():
    mdp = model(stock={"min": 0, "max": 2, "size": 2}, day=7)
    found = features_of(mdp, "polynomial:1,variables=stock")
    assert list(found.names) == ["1", "stock[0]", "stock[1]"]
    assert (2 * found.matrix.toarray()[:, 1:]).tolist() == [each["stock"] for each in mdp.states]


@pytest.mark.parametrize(
    ("names", "places"),
    [
        (["10", "0", "2.5"], [[1], [0], [0.25]]),
        (["(0, 4)", "(2, 0)", "1,1"], [[0, 1], [1, 0], [0.5, 0.25]]),
        (["c", "7", "a"], [[0], [0.5], [1]]),
    ],
)
def test_named_states_lie_at_their_values_or_else_in_order(names, places):
    assert dense(named(*names), "polynomial:1")[:, 1:].tolist() == places


def test_python_states_lie_at_their_values():
    Point = namedtuple("Point", "x y")
    chain = {Point(0, (4, 0)): Point(1, (0, 0)), Point(1, (0, 0)): Point(4, (2, 1))}
    mdp = mdpkit.from_function(
        lambda state, action: [(1, chain.get(state, "end"), 0)],
        initial=Point(0, (4, 0)),
        actions=lambda state: [] if state == "end" else ["go"],
        discount=1,
    )
    found = features_of(mdp, "polynomial:1")
    assert list(found.names) == ["1", "x", "y[0]", "y[1]"]
    assert found.matrix.toarray()[mdp.states.index(Point(4, (2, 1)))].tolist() == [1, 1, 0.5, 1]


@pytest.mark.parametrize("kind", [*KINDS, "tiles:3x2,x0=2..9", "fourier:variables=x1"])
def test_a_model_and_a_space_agree(kind):
    mdp = model(x0=12, x1={"min": 3, "max": 22})
    found = features_of(mdp, kind)
    assert found.matrix.has_canonical_format
    assert found.matrix.data.all()
    pair = spaces.Tuple([spaces.Discrete(12), spaces.Discrete(20, start=3)])
    for space in (pair, spaces.MultiDiscrete([12, 20], start=[0, 3])):
        encoder = encoder_of(space, kind)
        rows = np.array([vector(encoder, tuple(state.values())) for state in mdp.states])
        assert np.allclose(rows, found.matrix.toarray())
        assert (list(encoder.names), encoder.description) == (list(found.names), found.description)


def test_unbounded_variables_are_squashed_unless_they_have_a_range():
    huge = np.finfo(np.float32).max
    space = spaces.Box(np.float32([-huge, 2, -np.inf]), np.float32([huge, np.inf, 0]))
    encoder = encoder_of(space, "polynomial:1")
    assert vector(encoder, [1, 5, -3]).tolist() == [1, 0.75, 0.75, 0.25]
    assert "unbounded x0, x1, x2 squashed" in encoder.description
    ranged = encoder_of(space, "polynomial:1,x0=-2..2,x1=2..4,2=-1..0")
    assert vector(ranged, [-1, 5, -3]).tolist() == [1, 0.25, 1, 0]


def test_a_nested_space():
    space = spaces.Dict(goal=cube(2), held=spaces.MultiBinary(1), room=spaces.Discrete(5))
    observation = {"room": 1, "held": np.array([1]), "goal": np.array([0.5, 0.125])}
    encoder = encoder_of(space, Polynomial(1))
    assert list(encoder.names) == ["1", "goal[0]", "goal[1]", "held", "room"]
    assert vector(encoder, observation).tolist() == [1, 0.5, 0.125, 1, 0.25]
    checking = encoder_of(space, lambda each: [space.contains(each)])
    assert checking.examples.toarray().all()


@pytest.mark.parametrize("n_variables", [2, 30])
def test_examples_include_the_extreme_corners(n_variables):
    norms = encoder_of(cube(n_variables), "polynomial:1").examples.power(2).sum(axis=1)
    assert (norms.min(), norms.max()) == (1, 1 + n_variables)


@pytest.mark.parametrize(
    ("n_variables", "settings"),
    [
        (3, ["of 8 × 8 × 8)", "10 × 10 × 10", "order 5)", "degree 3"]),  # noqa: RUF001
        (4, ["of 8 × 8 × 8 × 8)", "5 × 5 × 5 × 5", "order 3)", "degree 3"]),  # noqa: RUF001
        (6, ["3^6)", "3^6", "order 1)", "degree 3"]),
        (10, ["2^10, hashed to 262,144", "2^10", "order 3, coupling 2", "degree 3"]),
        (20, ["2^20, hashed to 262,144", "2^20", "order 1, coupling 2", "degree 2"]),
    ],
)
def test_the_defaults_that_the_docs_list(n_variables, settings):
    for kind, words in zip(KINDS, settings, strict=True):
        assert words in encoder_of(cube(n_variables), kind).description


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("tiles", Tiles()),
        ("aggregate:20", Aggregate(20)),
        ("tiles: tilings = 16, tiles = 8x4,", Tiles([8, 4], 16)),
        ("fourier:3,variables=a+b[1]", Fourier(3, variables=["a", "b[1]"])),
        ("polynomial:degree=2,v=-.5..1e1", Polynomial(2, ranges={"v": (-0.5, 10)})),
    ],
)
def test_settings_as_text(text, kind):
    assert parse_kind(text) == kind


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("tile", "Did you mean 'tiles'"),
        ("tiles:order=3", "no setting 'order'"),
        ("tiles:0", "whole number from 1"),
        ("tiles:2.5", "whole number"),
        ("tiles:tilings=2x2", "whole number"),
        ("tiles:8,4", "given twice"),
        ("tiles:variables=x,y", r"variables=x0\+x1"),
        ("tiles:8x4x2", "3 sizes, for 2 variables"),
        ("tiles:memory=4", "from 8"),
        ("tiles:variables=z", "no variable 'z'"),
        ("tiles:variables=", "at least one"),
        ("tiles:x=3..1", "the lower first"),
        ("tiles:x=0..inf", "finite"),
        ("tiles:side=0..1", "its values are labels"),
        ("tiles:variables=x,y=0..1", "not among the variables"),
        (3, "does not describe any features"),
        (["1", "x"], r"under \[features\]"),
        (np.ones((2, 8)), "Transpose"),
        (np.ones((8, 0)), "has shape"),
        (np.ones((8, 2)) * 1j, "only numbers"),
        (np.full((8, 2), np.nan), "feature 0 is nan\n  in state x=0"),
        (lambda state: None, "must give numbers, not None"),
        (lambda state: [1] * (1 + state["x"]), "having first given 1\n  in state x=1"),
        (lambda state: [1, math.inf if state["y"] else 0], "1 is inf\n  in state x=0, y=1"),
    ],
)
def test_bad_features(given, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        features_of(model(x=2, y=2, side=["left", "right"]), given)


@pytest.mark.parametrize(
    "text",
    [
        "tiles:1000",
        "tiles:tilings=10000000000",
        "aggregate:99",
        "fourier:50",
        "polynomial:99999999",
    ],
)
def test_too_many_features_are_refused_before_they_are_made(text):
    with pytest.raises(mdpkit.LimitError, match="past the limit"):
        encoder_of(cube(12), text)


@pytest.mark.parametrize("given", ["tiles", lambda state: np.ones(8)])
def test_too_many_entries(given):
    limits = mdpkit.Limits(max_transitions=79)
    mdp = mdpkit.from_arrays([np.eye(10)], np.ones(10), discount=0.9, limits=limits)
    with pytest.raises(mdpkit.LimitError, match="80 entries"):
        features_of(mdp, given)


def test_a_function_and_every_form_of_matrix_leave_terminal_states_out():
    mdp = model("x == 0", x=3)
    table = np.array([[np.nan, 1], [1, 0], [0.5, 1]])
    repeated = sparse.coo_matrix(([1, 0, 0.25, 1, 0.25], ([1, 1, 2, 2, 2], [0, 1, 0, 1, 0])))
    for given in (lambda state: [1 / state["x"], state["x"] > 1], table, table.tolist(), repeated):
        found = features_of(mdp, given).matrix
        assert (found.toarray().tolist(), found.nnz) == ([[0, 0], [1, 0], [0.5, 1]], 3)


def test_a_data_frame_is_matched_by_its_index():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"size": [3, 1, 2], "big": [True, False, False]}, index=["c", "a", "b"])
    found = features_of(named("a", "b", "c"), frame)
    assert found.matrix.toarray().tolist() == [[1, 0], [2, 0], [3, 1]]
    assert found.names == ("size", "big")
    by_variable = frame.set_index(pd.Index([2, 0, 1], name="x"))
    assert dense(model(x=3), by_variable)[:, 0].tolist() == [1, 2, 3]
    assert dense(model(x=3), frame.reset_index(drop=True))[:, 0].tolist() == [3, 1, 2]
    with pytest.raises(mdpkit.SpecError, match="a row for 'c', not a state"):
        features_of(named("a", "b", "d"), frame)


def test_a_matrix_for_a_finite_space():
    table = np.arange(12.0).reshape(6, 2)
    encoder = encoder_of(spaces.MultiDiscrete([2, 3]), table)
    assert [vector(encoder, each).tolist() for each in np.ndindex(2, 3)] == table.tolist()


def test_a_function_may_fail_on_observations_that_never_occur():
    encoder = encoder_of(spaces.Discrete(3), lambda count: [1, 1 / count])
    assert encoder.examples.toarray().tolist() == [[1, 1], [1, 0.5]]
    with pytest.raises(ZeroDivisionError):
        encoder_of(spaces.Discrete(1), lambda count: [1 / count])


@pytest.mark.parametrize(
    ("space", "given", "observation", "words"),
    [
        (cube(2), "tiles", [0, np.nan], "must be finite"),
        (cube(2), "tiles", [0.5], "1 number, not 2"),
        (cube(2), lambda each: each, [0, np.inf], "feature 1 is inf"),
        (cube(2), np.eye(2), None, "cannot be a matrix"),
        (cube(300), "tiles", None, "256 variables at most"),
        (spaces.Text(5), "tiles", None, "cannot be made of the space"),
    ],
)
def test_bad_spaces_and_observations(space, given, observation, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        encoder_of(space, given).encode(observation)
