"""The `[features]` of a spec: their values in both forms, their mistakes, and what keeps them."""

import pickle

import numpy as np
import pytest

import mdpkit
from mdpkit.learners.features.of_model import features_of

SHOP = {
    "discount": 0.9,
    "variables": {"stock": {"min": 0, "max": 3}},
    "then": [{"next": {"stock": "max(stock - 1, 0)"}, "reward": 1}],
}
SHOP_TEXT = """\
discount = 0.9
variables = { stock = { min = 0, max = 3 } }
then = [{ next = { stock = "max(stock - 1, 0)" }, reward = 1 }]

[features]
mine = ["1", "1 / (stock - 2)"]
"""
LISTED_TEXT = """\
discount = 0.9
transitions = [{ from = [1, 2, 3], to = 1 }]

[features]
mine = ["1", "1 / (state - 2)"]
"""
BAIRD = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])


def shop(features, **keys):
    return mdpkit.from_spec(SHOP | {"features": {"mine": features}} | keys)


def values(mdp, name="mine"):
    return features_of(mdp, name).matrix.toarray().tolist()


def test_expressions_over_variables_parameters_and_lets():
    written = [1, "stock ** 2", "stock == 0", "half", "twice(stock)", 0.5, True]
    lets = {"half": "stock / scale", "twice(x)": "2 * x"}
    mdp = shop(written, parameters={"scale": 2}, let=lets)
    assert values(mdp) == [[1, s * s, s == 0, s / 2, 2 * s, 0.5, 1] for s in range(4)]
    found = features_of(mdp, "mine")
    assert found.names[:3] == ("1", "stock ** 2", "stock == 0")
    assert found.description == "mine (7 features)"
    assert found.matrix.has_canonical_format
    assert found.matrix.data.all()
    assert mdp.warnings == []


def test_an_array_gives_several_features():
    mdp = shop(["[[stock ** k, -k] for k in range(2)]", "pair"], let={"pair": "[stock, 7]"})
    assert values(mdp) == [[1, 0, s, -1, s, 7] for s in range(4)]
    assert features_of(mdp, "mine").names[-2:] == ("pair[0]", "pair[1]")


@pytest.mark.parametrize(
    ("written", "parameters"),
    [
        (["[2 * (state == i) for i in range(1, 7)]", "state == 7", "2 if state == 7 else 1"], {}),
        ("table[state - 1]", {"table": BAIRD.tolist()}),
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        {"transitions": [{"from": list(range(1, 8)), "to": 7}], "states": list(range(1, 8))},
        {"variables": {"state": {"min": 1, "max": 7}}, "then": [{"next": {"state": 7}}]},
    ],
)
def test_bairds_features_in_both_forms(form, written, parameters):
    keys = {"discount": 0.99, "parameters": parameters, "features": {"mine": written}}
    assert values(mdpkit.from_spec(form | keys)) == BAIRD.tolist()


def test_labels_of_the_listed_form_and_no_features_of_a_terminal_state():
    spec = {
        "discount": 1,
        "states": ["sold", "new", "worn"],
        "terminal": ["sold"],
        "transitions": [{"from": "new", "to": "worn"}, {"from": "worn", "to": "sold"}],
        "parameters": {"age": {"new": 1, "worn": 5}},
        "features": {"mine": ["state == worn", "age[state]"]},
    }
    assert values(mdpkit.from_spec(spec)) == [[0, 0], [0, 1], [1, 5]]


@pytest.mark.parametrize(
    "step", [{"reward": "time"}, {"next": {"stock": "time"}}, {"observe": {"low": "stock < 2"}}]
)
def test_models_with_time_or_observations_keep_their_features(step):
    model = shop(["stock"], horizon=3, then=[step])
    mdp = pickle.loads(pickle.dumps(getattr(model, "mdp", model)))
    assert values(mdp) == [[0], [1], [2], [3]]


def test_a_list_hides_the_kind_of_its_name():
    mdp = mdpkit.from_spec(SHOP | {"features": {"tiles": ["stock"], "mine": [1]}})
    assert values(mdp, "tiles") == [[0], [1], [2], [3]]
    assert features_of(mdp, mdpkit.Tiles()).description.startswith("tiles (8 tilings")
    with pytest.raises(mdpkit.SpecError, match="Did you mean 'mine'"):
        features_of(mdp, "mien")


def test_features_is_still_free_as_a_name():
    mdp = shop(["features * stock"], parameters={"features": 2})
    assert (values(mdp), mdp.warnings) == ([[0], [2], [4], [6]], [])


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ({"mine": ["1", "stok"]}, r"(?s)features.mine\[1\].*Did you mean 'stock'"),
        ({"mine": ["time"]}, "cannot depend on time"),
        ({"mine": []}, "no features in this list"),
        ({"mine": 3}, "a list of expressions"),
        ({"mine": [[1, 2]]}, "Put an array in quotes"),
        ({"mine": ["1"], "terminal": "stock == 0"}, "top-level key"),
        (["1", "stock"], "Give each list a name"),
    ],
)
def test_mistakes_that_loading_finds(features, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.from_spec(SHOP | {"features": features})


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("log(stock)", r"in state stock=0, for the feature log\(stock\)"),
        ("exp(300 * stock)", "in state stock=3"),
        ("'low' if stock < 2 else 1", "must be a number or a condition, not 'low'"),
        ("ragged[stock]", "same length in every state"),
        ("[]", "no features in this list"),
        ("0", "every feature is 0"),
    ],
)
def test_mistakes_that_wait_until_the_features_are_used(written, words):
    mdp = shop([written], parameters={"ragged": [[1], [1, 2], [1], [1]]})
    with pytest.raises(mdpkit.SpecError, match=words):
        features_of(mdp, "mine")


def test_too_many_entries():
    spec = SHOP | {"features": {"mine": "[1] * 100"}}
    mdp = mdpkit.from_spec(spec, limits=mdpkit.Limits(max_transitions=399))
    with pytest.raises(mdpkit.LimitError, match="400 entries"):
        features_of(mdp, "mine")


@pytest.mark.parametrize(
    ("text", "place", "state"), [(SHOP_TEXT, ":6:", "stock=2"), (LISTED_TEXT, ":5:", "2")]
)
def test_check_shows_a_mistake_in_its_line(run, tmp_path, text, place, state):
    path = tmp_path / "spec.toml"
    path.write_text(text)
    done = run("check", path)
    assert f"spec.toml{place}" in done.stderr
    assert f"in state {state}," in done.stderr


def test_convert_keeps_features_in_a_spec_and_otherwise_says_that_they_go(run, tmp_path):
    path = tmp_path / "shop.toml"
    path.write_text(SHOP_TEXT.replace("1 / ", ""))
    for name in ("copy.toml", "copy.json"):
        run("convert", path, tmp_path / name)
        assert values(mdpkit.load(tmp_path / name)) == [[1, s - 2] for s in range(4)]
    for name in ("copy.npz", "copy.csv", "copy.prism"):
        done = run("convert", path, tmp_path / name)
        assert "The features are not kept: mine." in done.stdout + done.stderr


def test_a_sweep_refuses_a_parameter_that_only_features_use():
    spec = SHOP | {"parameters": {"k": 1}, "features": {"mine": ["k"]}}
    with pytest.raises(mdpkit.SpecError, match="nothing in the model uses it"):
        mdpkit.sweep(spec, {"k": [1, 2]})
