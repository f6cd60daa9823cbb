"""Files that an earlier release wrote open whole, and give the values that mathematics does."""

import json
import shutil
from pathlib import Path

import pytest

import mdpkit

FOLDER = Path(__file__).parent / "released"
VALUES = {"robot": 2 / (1 - 0.9 * 0.8 - 0.9**2 * 0.2), "walk": 4 + 3, "die": (1 + 37) / 2}


def shop_value():
    empty, full = 0, 1
    for _ in range(3):
        stocked = (4 + empty + full) / 2
        empty, full = max(empty, stocked - 2), stocked
    return empty


VALUES["shop"] = shop_value()


@pytest.mark.parametrize("suffix", [".toml", ".json", ".npz"])
@pytest.mark.parametrize("name", VALUES)
def test_a_model_opens(name, suffix):
    solution = mdpkit.solve(mdpkit.load(FOLDER / name / f"{name}{suffix}"))
    saved = json.loads((FOLDER / name / f"{name}.result.json").read_text())
    assert solution.initial_value == pytest.approx(VALUES[name])
    assert list(solution.values) == pytest.approx([state["value"] for state in saved["states"]])
    assert list(solution.policy) == [state["action"] for state in saved["states"]]


@pytest.mark.parametrize("suffix", [".result.json", ".result.csv"])
@pytest.mark.parametrize("name", VALUES)
def test_a_result_is_a_policy(run, name, suffix):
    done = run(
        "evaluate",
        FOLDER / name / f"{name}.toml",
        "--policy",
        FOLDER / name / f"{name}{suffix}",
        "--format",
        "json",
    )
    assert json.loads(done.stdout)["initial_value"] == pytest.approx(VALUES[name])


def test_a_learned_result_is_a_policy(run):
    learned = FOLDER / "robot" / "robot.learned.json"
    done = run("evaluate", FOLDER / "robot" / "robot.toml", "--policy", learned, "--format", "json")
    actions = [
        [state["action"] for state in json.loads(text)["states"]]
        for text in (done.stdout, learned.read_text())
    ]
    assert actions[0] == actions[1]


@pytest.mark.parametrize("suffix", [".result.json", ".result.csv"])
@pytest.mark.parametrize("name", VALUES)
def test_a_result_loads_without_its_model(name, suffix):
    policy = mdpkit.load_policy(FOLDER / name / f"{name}{suffix}")
    for record in json.loads((FOLDER / name / f"{name}.result.json").read_text())["states"]:
        schedule = record.get("schedule", [record["action"]])
        assert [policy.action(record["state"], time) for time in range(len(schedule))] == schedule


@pytest.mark.parametrize("suffix", [".result.json", ".result.csv"])
def test_choices_that_a_result_does_not_name_are_not_made_up(suffix):
    assert mdpkit.load_policy(FOLDER / "die" / f"die{suffix}").choices({"x": 0}) == {}
    with pytest.raises(mdpkit.SpecError, match=r"choices of 'order\(1\)'"):
        mdpkit.load_policy(FOLDER / "shop" / f"shop{suffix}").choices({"stock": 0})


def test_a_checkpoint_resumes(tmp_path):
    checkpoint = shutil.copy(FOLDER / "shop" / "shop.checkpoint.npz", tmp_path)
    solution = mdpkit.solve(mdpkit.load(FOLDER / "shop" / "shop.toml"), checkpoint=checkpoint)
    assert solution.iterations == 1
    assert solution.initial_value == pytest.approx(VALUES["shop"])


def test_a_model_is_not_a_policy():
    with pytest.raises(mdpkit.SpecError, match="holds a model, and not a policy"):
        mdpkit.load_policy(FOLDER / "shop" / "shop.npz")
