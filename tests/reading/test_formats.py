"""Reading CSV rows and .npz arrays, converting between formats, and adding a format."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from models import random_listed

import mdpkit
from mdpkit.readers.bundled import bundled_specs
from mdpkit.readers.load import ModelSource, model_source
from mdpkit.readers.overrides import Overrides
from mdpkit.readers.registry import READERS
from mdpkit.writers.convert import convert
from mdpkit.writers.registry import WRITERS

CLEAN = (
    "from,action,to,probability,reward\n007,go,NA,0.25,1.5\n007,go,007,0.75,-2\nNA,go,007,,1200\n"
)


NOTED = "from,action,to,probability,reward,notes\na,x,a,1,1,{}\na,y,a,1,5,{}\n"


def from_rows(tmp_path, text, name="moves.csv"):
    (tmp_path / "moves.csv").write_bytes(text.encode())
    (tmp_path / "spec.toml").write_text(f"discount = 0.5\ntransitions = {json.dumps(name)}")
    return mdpkit.load(tmp_path / "spec.toml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",notes\n"),
        CLEAN.replace("\n", ",Remarks\n"),
        CLEAN.replace("\n", ',"two\nlines, ""quoted""" \n'),
        CLEAN.replace("\n", ',a 5" nail\n'),
        "My moves,,,,\n\n"
        + CLEAN.replace("from,action", " FROM ,Action").replace("\nNA", "\n,,,,\n\nNA")
        + ",,,,\n",
        "sep=;\n"
        + CLEAN.replace(",", ";")
        .replace("0.25", "25 %")
        .replace("0.75", "3/4")
        .replace("-", "\u2212"),
        CLEAN.replace("1200", '"1,200.0"').replace("\n", ",\n"),
    ],
)
def test_rows_as_spreadsheets_save_them(tmp_path, text):
    mdp = from_rows(tmp_path, text)
    assert list(mdp.states) == ["007", "NA"]
    assert (mdp.transitions.toarray().tolist(), mdp.rewards.tolist()) == (
        [[0.75, 0.25], [1, 0]],
        [-1.125, 1200],
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("1200", '"1,200"'), ":4:1: '1,200' is ambiguous"),
        ("from\tto\treward\na\ta\t1.200\n", ":2:1: '1.200' is ambiguous"),
        ("from;to;reward\na;b;0,5\nb;a;1/1.000\n", ":3:1: '1/1.000' is ambiguous"),
        (NOTED.format('"old', "new"), ":2:1: a quote in this row is left open"),
        (NOTED.format('"old', '"new"'), ":2:1: a quote in this row is left open"),
        (NOTED.format("old", '"new'), ":3:1: a quote in this row is left open"),
        (CLEAN.replace("1.5", "1,5"), ":2:1: this row has more cells"),
        (CLEAN.replace("0.25", "01-Apr"), ":2:1: '01-Apr' looks like a date"),
        (CLEAN.replace("-2", "(2)"), "brackets mean a negative"),
        (CLEAN.replace("reward", "money"), "unknown column 'money'"),
        (CLEAN.replace("reward", "rewrad"), "Did you mean 'reward'"),
        (CLEAN.replace("0.75", "0.7"), ":2:1: the probabilities sum to 0.95"),
        (CLEAN.replace("NA,go,007", "NA,go,"), ":4:1: the cell under 'to' is empty"),
        (CLEAN.replace(",to,", ",next,"), "no header row has the column to"),
    ],
)
def test_doubtful_rows_are_refused_by_line(tmp_path, text, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        from_rows(tmp_path, text)


def test_names_that_look_the_same_are_one(tmp_path):
    assert from_rows(tmp_path, "from,to\ncaf\xe9,cafe\u0301\n").n_states == 1


def test_a_schedule_is_read_by_its_column_names(run, tmp_path):
    rows = run("solve", "inventory", "--format", "csv").stdout.splitlines()
    (tmp_path / "policy.csv").write_text(
        "".join(",".join(row.split(",")[::-1]) + "\n" for row in rows)
    )
    assert (
        "value at the start: 4.1875 "
        in run("evaluate", "inventory", "--policy", "policy.csv").stdout
    )


def test_a_spec_reads_only_within_its_folder(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    (outside := tmp_path / "other.csv").write_text(CLEAN)
    (folder / "link.csv").symlink_to(outside)
    for name in ("../other.csv", str(outside), "link.csv"):
        with pytest.raises(mdpkit.SpecError, match="outside the spec's folder"):
            from_rows(folder, CLEAN, name)


TOO_LARGE = {"jacks-car-rental", "long-walk", "mountain-car"}
WITH_TIME = {"cohort", "forecast"}  # In a flat format, these get a state for each time.


@pytest.mark.parametrize("name", sorted(set(bundled_specs()) - TOO_LARGE - WITH_TIME))
def test_a_round_trip_keeps_every_value(name, tmp_path):
    mdp, source = mdpkit.load(name, observed=True), name
    for step, suffix in enumerate([".json", ".toml", ".npz", ".json", ".npz", ".toml"]):
        target = tmp_path / f"{step}{suffix}"
        convert(model_source(source), Overrides(observed=True), target)
        source = target
    again = mdpkit.load(source)
    assert (again.criterion, again.actions, list(map(str, again.states))) == (
        mdp.criterion,
        mdp.actions,
        list(map(mdp.states.label, range(mdp.n_states))),
    )
    assert mdpkit.solve(again).values == pytest.approx(mdpkit.solve(mdp).values, abs=1e-7)
    assert again.start == pytest.approx(mdp.start)


class Built(ModelSource):
    """A source whose content is a model that is already built."""

    def build_any(self, overrides):
        return self.content


@pytest.mark.parametrize(
    "criterion", [{"discount": 0.8}, {"discount": 1}, {"horizon": 3}, {"average": True}]
)
def test_rows_and_prism_text_give_the_same_values(criterion, tmp_path):
    for seed in range(25):
        mdp = random_listed(
            seed,
            [0, -1, -2.5] if criterion == {"discount": 1} else [0, 1, -2.5],
            stops="average" not in criterion,
            **criterion,
        )
        solution = mdpkit.solve(mdp)
        notes = convert(Built("file", mdp), Overrides(), tmp_path / "m.prism")
        value = mdpkit.solve(mdpkit.load(tmp_path / "m.prism")).initial_value
        assert (-value if "minus" in notes[0] else value) == pytest.approx(
            solution.mean_over(mdp.start), abs=1e-7
        )
        notes = convert(Built("file", mdp), Overrides(), tmp_path / "m.csv")
        rows = mdpkit.solve(mdpkit.load(tmp_path / "m.csv", **criterion))
        assert "values change" in " ".join(notes) or list(
            map(rows.value, mdp.states)
        ) == pytest.approx(solution.values, abs=1e-7)


def test_convert_says_what_is_lost(run, tmp_path):
    done = run("convert", "recycling-robot", "robot.csv")
    assert all(words in done.stderr for words in ("--discount 0.9", "no initial state", "careful"))
    assert run("convert", "robot.csv", "robot.toml").returncode == 2
    assert run("convert", "robot.csv", "robot.toml", "--discount", "0.9").returncode == 0
    assert mdpkit.solve(mdpkit.load(tmp_path / "robot.toml")).value("high") == pytest.approx(
        2 / 0.118
    )
    assert "overwrite the input" in run("convert", "robot.csv", "robot.csv").stderr


def test_a_name_like_a_formula_survives_rows(tmp_path):
    spec = {
        "discount": 0.5,
        "transitions": [{"from": "=1+1", "action": "'a", "to": "=1+1", "reward": 1}],
    }
    convert(model_source(spec), Overrides(), tmp_path / "m.csv")
    assert "\n'=1+1," in (tmp_path / "m.csv").read_text()
    again = mdpkit.load(tmp_path / "m.csv", discount=0.5)
    assert (list(again.states), again.actions) == (["=1+1"], ("'a",))


def test_plain_arrays(tmp_path):
    np.savez(tmp_path / "m.npz", P=[np.eye(2)], R=[1, 2])
    assert mdpkit.solve(mdpkit.load(tmp_path / "m.npz", discount=0.5)).values == pytest.approx(
        [2, 4]
    )
    np.savez(tmp_path / "m.npz", P=np.array([{}], object), R=[1])
    with pytest.raises(mdpkit.SpecError, match="file of a model"):
        mdpkit.load(tmp_path / "m.npz", discount=0.5)


def test_an_archive_of_other_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("P", "1")
        archive.writestr("R", "1")
    with pytest.raises(mdpkit.SpecError, match="'P' is not an array"):
        mdpkit.load(tmp_path / "m.npz", discount=0.5)


LOOP_FORMAT = """
from mdpkit.base.output import replacing
from mdpkit.model.criterion import Unspecified
from mdpkit.readers.arrays.pairs import draft_of_pairs

def read(content, overrides, limits):
    overrides.refuse_parameters("loops")
    criterion = overrides.criterion(Unspecified(), limits)
    return draft_of_pairs([0], [0], [[1]], [float(content)], criterion, limits=limits)

def write(mdp, path, notes):
    with replacing(path) as out:
        out.write(str(mdp.rewards[0]))
    notes.append("Only one reward is kept.")
"""


def test_a_format_is_a_module_and_a_line_in_a_registry(tmp_path, monkeypatch):
    (tmp_path / "loop_format.py").write_text(LOOP_FORMAT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(READERS, ".loop", "loop_format")
    monkeypatch.setitem(WRITERS, ".loop", "loop_format")
    spec = {"discount": 0, "transitions": [{"from": "a", "to": "a", "reward": 3}]}
    path = tmp_path / "m.LOOP"
    assert convert(model_source(spec), Overrides(), path) == ["Only one reward is kept."]
    with pytest.raises(mdpkit.SpecError, match=r"m\.LOOP: loops have no parameter size"):
        mdpkit.load(path, parameters={"size": 1})

    # A sweep's worker gets the source, and may not have the file.
    source = pickle.loads(pickle.dumps(model_source(path)))
    path.unlink()
    assert mdpkit.solve(source.build(Overrides(discount=0.5))).values == pytest.approx([6])
