"""Writing POMDPs. A round trip keeps the optimal value, which a tree of beliefs finds exactly."""

import json
import re
from collections import defaultdict

import numpy as np
import pytest

import mdpkit
from mdpkit import MDP, POMDP, SpecError
from mdpkit.readers.load import model_source
from mdpkit.readers.overrides import Overrides
from mdpkit.writers.convert import convert


def best_value(pomdp, belief=None, time=0):
    """The optimum under the horizon, from a belief that need not sum to 1."""
    mdp = pomdp.mdp
    belief = pomdp.initial if belief is None else belief
    if time == mdp.horizon:
        return belief @ mdp.horizon_values
    model, outcomes = mdp.at_time(time), pomdp.outcomes_at(time)
    earned = defaultdict(float)
    after = defaultdict(lambda: np.zeros((len(pomdp.observations), mdp.n_states)))
    for pair in np.flatnonzero(belief[model.pair_states]):
        action = model.pair_actions[pair]
        for k in range(*outcomes.offsets[pair : pair + 2]):
            weight = belief[model.pair_states[pair]] * outcomes.probabilities[k]
            state, seen = divmod(outcomes.targets[k], len(pomdp.observations))
            earned[action] += weight * outcomes.rewards[k]
            after[action][seen, state] += weight
    for action, beliefs in after.items():
        later = [best_value(pomdp, each, time + 1) for each in beliefs if each.any()]
        earned[action] += mdp.discount * sum(later)
    return belief @ mdp.terminal_values + max(earned.values(), default=0)


def random_spec(seed):
    """What is seen depends on the state left, and tells the two rooms, whose actions differ."""
    rng = np.random.default_rng(seed)
    rooms = {"1 a": 0, "1,a": 0, "T": 1, "é": 1}
    payoff = ["reward", "cost"][seed % 2]
    rows = []
    for state, room in rooms.items():
        for action in [["start", "2"], ["2", "go (far)"]][room]:
            targets = rng.choice([*rooms, "end"], 3).tolist()
            for target, probability in zip(targets, rng.dirichlet(np.ones(3)), strict=True):
                row = {"from": state, "action": action, "to": target, "probability": probability}
                row[payoff] = f"{rng.integers(-5, 5)}" + (" * time" if seed % 4 == 3 else "")
                if rooms.get(target):
                    chance = rng.random()
                    row["observation"] = {"x y": chance, "x_y": 1 - chance}
                rows.append(row | {"measures": {"m": rng.random()}})
    return {
        "discount": [0.9, 1][seed % 3 == 0],
        "horizon": 3,
        "states": [*rooms, "end"],
        "initial": {"1 a": 0.5, "1,a": 0.3, "end": 0.2},
        "terminal": ["end"],
        "terminal_value": 7,
        "horizon_value": {"T": -3} if seed % 4 == 2 else None,
        "transitions": rows,
    }


def converted(source, path, **overrides):
    return "\n".join(convert(model_source(source), Overrides(**overrides), path))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("suffixes", [".pomdp .toml", ".npz .json .pomdp"])
def test_round_trips_keep_the_value(seed, suffixes, tmp_path):
    source = random_spec(seed)
    original = mdpkit.from_spec(source)
    for step, suffix in enumerate(suffixes.split()):
        converted(source, tmp_path / f"{step}{suffix}", horizon=3)
        source = tmp_path / f"{step}{suffix}"
        again = mdpkit.load(source, horizon=3)
        assert again.objective == original.objective
        assert best_value(again) == pytest.approx(best_value(original), abs=1e-12)


def test_a_pomdp_file_is_plain_and_says_what_changed(tmp_path):
    notes = converted(random_spec(0), tmp_path / "m.pomdp")
    for words in ("--horizon 3", "copies", "first action", "on entry", "measures", "mean reward"):
        assert words in notes
    text = (tmp_path / "m.pomdp").read_text()
    assert "observations: nothing_observed x_y x_y-2\n" in text
    assert sorted(re.search("actions: (.*)", text)[1].split()) == ["a2", "astart", "go_far"]
    names = re.search("states: (.*)", text)[1].split()
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z][\w-]*", name, re.ASCII) for name in names)


def test_floats_are_exact_and_have_no_exponent(tmp_path):
    text = f"discount: {1 / 3}\nstates: 2 actions: 1 observations: 2 T: 0 identity\n"
    text += f"O: 0 1 1e-30 0.375 0.625 R: 0 : 0 : * : * {1e-7 / 3}"
    (tmp_path / "a.pomdp").write_text(text)
    assert converted(tmp_path / "a.pomdp", tmp_path / "b.pomdp") == ""
    assert not re.search(r"\de", (tmp_path / "b.pomdp").read_text())
    again = mdpkit.load(tmp_path / "b.pomdp")
    assert (again.discount, again.mdp.rewards[0], list(again.states)) == (1 / 3, 1e-7 / 3, [0, 1])
    assert again.signals_at(0).observations.data.tolist() == [1, 1e-30, 0.375, 0.625]


def test_an_archive_keeps_the_observations_under_a_version_of_its_own(tmp_path):
    for observed, kind, version in [(False, POMDP, 4), (True, MDP, 1)]:
        converted("tiger", tmp_path / f"{version}.npz", observed=observed)
        assert isinstance(mdpkit.load(tmp_path / f"{version}.npz"), kind)
        with np.load(tmp_path / f"{version}.npz") as archive:
            assert json.loads(archive["mdpkit"].tobytes())["format_version"] == version
    tiger = mdpkit.load(tmp_path / "4.npz")
    assert tiger.update(tiger.initial, "listen", {"heard": "left"}) == pytest.approx([0.85, 0.15])
    assert isinstance(mdpkit.load(tmp_path / "4.npz", observed=True), MDP)

    with np.load(tmp_path / "4.npz") as archive:
        np.savez(tmp_path / "bad.npz", **{**archive, "observed": archive["observed"] + 1})
    with pytest.raises(SpecError, match="one of its observations"):
        mdpkit.load(tmp_path / "bad.npz")


@pytest.mark.parametrize("source", ["tiger", random_spec(0)])
def test_a_copy_of_a_spec_keeps_or_drops_its_observations(source, tmp_path):
    for observed, kind in [(False, POMDP), (True, MDP)]:
        converted(source, tmp_path / "copy.toml", observed=observed)
        assert isinstance(mdpkit.load(tmp_path / "copy.toml"), kind)


@pytest.mark.parametrize("suffix", [".csv", ".prism"])
def test_other_formats_have_no_observations(suffix, tmp_path):
    with pytest.raises(SpecError, match=rf"(?s)a \{suffix} file has no observations.*--observed"):
        converted("tiger", tmp_path / f"m{suffix}")
    with pytest.raises(SpecError, match="needs a model with observations"):
        converted("forest", tmp_path / "m.pomdp")
    assert not list(tmp_path.iterdir())
