"""A policy in a file gives the answers of its solution, with or without the model."""

import enum
import io
import json
import pickle
import subprocess
import sys
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest

import mdpkit
from mdpkit.readers.bundled import bundled_specs

SUFFIXES = [".json", ".csv", ".tsv", ".parquet", ".npz"]

# Its variables have a name of the results, arrays, a real grid, and labels that look like values.
SHOP = {
    "horizon": 3,
    "variables": {
        "value": {"min": -2, "max": 2, "step": 4},
        "q": {"min": 0, "max": 1, "size": 2},
        "rate": {"min": 0, "max": 1, "points": 4},
        "tag": ["1", "true", "007", "=sum", "'x"],
        "code": ["1", "2"],
        "size": [1, "none"],
        "open": [False, True],
    },
    "terminal": "q[1] == 1 and open",
    "actions": {
        "wait": {"reward": "rate + 0.3 * time"},
        "order": {
            "choose": {
                "units": {"min": 0, "max": 1, "size": 2},
                "share": {"min": 0, "max": 1, "points": 4},
                "rush": [False, True],
                "way": ["north", "-south"],
            },
            "reward": "0.6 * (units[0] == q[0]) + 0.2 * (rush == open) - abs(share - rate)"
            " + 0.1 * ((way == 'north') == (value > 0)) + 0.1 * (units[1] == q[1])",
        },
    },
}
STATE = {
    "value": 2,
    "q": [1, 0],
    "rate": 1 / 3,
    "tag": "007",
    "code": "2",
    "size": 1,
    "open": True,
}


@cache
def shop():
    return mdpkit.solve(mdpkit.from_spec(SHOP))


@cache
def solved(name):
    return mdpkit.solve(mdpkit.load(name, observed=True))


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(result, suffix=".npz"):
        result.save(tmp_path / f"policy{suffix}")
        return mdpkit.load_policy(tmp_path / f"policy{suffix}")

    return reloaded


def with_types(answer):
    """An answer in a form in which 1, 1.0, true and "1" all differ."""
    if isinstance(answer, dict):
        return {with_types(key): with_types(item) for key, item in answer.items()}
    if isinstance(answer, list):
        return list(map(with_types, answer))
    return type(answer), answer, repr(getattr(answer, "choices", None))


def check_same_answers(saved, policy, most=25):
    mdp = policy.mdp
    states = list(mdp.states)
    assert (len(saved), saved.horizon) == (mdp.n_states, mdp.horizon)
    for time in {0, (mdp.horizon or 1) // 2, (mdp.horizon or 1) - 1}:
        expected = [policy.action_at(index, time) for index in range(mdp.n_states)]
        assert with_types(list(saved.lookup(states, time))) == with_types(expected)
        for state in states[:: 1 + len(states) // most]:
            assert with_types(saved.action(state, time)) == with_types(policy.action(state, time))
            assert with_types(saved.choices(state, time)) == with_types(policy.choices(state, time))


@pytest.mark.parametrize("name", bundled_specs())
def test_every_bundled_spec_in_every_format(name, reloaded):
    solution = solved(name)
    for suffix in SUFFIXES:
        saved = reloaded(solution, suffix)
        check_same_answers(saved, solution.policy, most=5)
        assert list(saved.lookup(solution.to_pandas())) == list(solution.policy) == list(saved)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_kind_of_variable_and_choice(suffix, reloaded, tmp_path):
    solution = shop()
    saved = reloaded(solution, suffix)
    check_same_answers(saved, solution.policy)
    assert saved.choices(STATE) == {"units": [1, 0], "share": 1 / 3, "rush": True, "way": "north"}
    loosely = STATE | {"value": 2.0, "q": np.array([1, 0]), "rate": 0.333333, "open": np.True_}
    assert saved[loosely] == saved[STATE] == pickle.loads(pickle.dumps(saved))[STATE]
    assert STATE | {"tag": "7"} not in saved

    for policy in (saved, tmp_path / f"policy{suffix}"):
        assert mdpkit.evaluate(solution.mdp, policy).policy == solution.policy


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_policies_that_draw(suffix, reloaded):
    arrays = mdpkit.from_arrays([np.eye(2), np.eye(2)[::-1]], [[0, 1], [2, 0]], discount=0.9)
    for mdp in (arrays, mdpkit.load("inventory"), mdpkit.load("forecast"), mdpkit.load("tmaze")):
        uniform = mdpkit.evaluate(mdp, "uniform")
        saved = reloaded(uniform, suffix)
        check_same_answers(saved, uniform.policy, most=5)
        assert mdpkit.evaluate(mdp, saved).values == pytest.approx(uniform.values)


@pytest.mark.parametrize("actions", [["1", "2"], [1, "stop"]])
@pytest.mark.parametrize("suffix", [".json", ".npz"])
def test_drawn_actions_keep_their_types(actions, suffix, reloaded):
    mdp = mdpkit.from_arrays([[[1]], [[1]]], [[0, 0]], discount=0, actions=actions)
    assert reloaded(mdpkit.evaluate(mdp, "uniform"), suffix)[0] == dict.fromkeys(actions, 0.5)


def test_draws_follow_the_probabilities_and_the_seed(reloaded):
    chances = [[0.2, 0.8], [1, 0], [0.7, 0.3]]
    saved = reloaded(mdpkit.evaluate(mdpkit.load("forest"), chances))
    ages = {"age": np.arange(60_000) % 3}
    drawn = saved.lookup(ages, seed=1)
    assert (drawn == "wait").reshape(-1, 3).mean(axis=0) == pytest.approx([0.2, 1, 0.7], abs=0.01)
    assert list(drawn) == list(saved.lookup(ages, seed=np.random.default_rng(1)))
    assert list(drawn) != list(saved.lookup(ages, seed=2))
    rng = np.random.default_rng(0)
    singly = [saved.draw({"age": 0}, seed=rng) for _ in range(500)]
    assert singly.count("wait") == pytest.approx(100, abs=30)


class Gear(enum.Enum):
    LOW = 1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_states_of_a_function_go_by_their_names(suffix, reloaded):
    states = [(0, 1), "1", 1, Gear.LOW, None, " padded", "=1+1", frozenset({2, 3}), 7]
    mdp = mdpkit.from_function(
        lambda state, action: [(1, state, action == (states.index(state), "go"))],
        [(position, "go") for position in range(len(states))],
        states=states,
        discount=0,
    )
    solution = mdpkit.solve(mdp)
    saved = reloaded(solution, suffix)
    expected = [f"({position}, 'go')" for position in range(len(states))]
    assert [saved[state] for state in states] == list(saved.lookup(states)) == expected
    assert (saved["(0, 1)"], saved[7.0], saved.choices(7)) == (expected[0], expected[-1], {})
    assert mdpkit.evaluate(mdp, saved).policy == solution.policy


def test_states_too_wide_for_one_key(reloaded):
    spec = {
        "discount": 0.5,
        "variables": {"x": {"min": 0, "max": 999, "size": 8}},
        "initial": {"x": [0] * 8},
        "actions": {
            "up": {"next": {"x": "[min(v + 400, 999) for v in x]"}, "reward": "x[0] < 500"},
            "stay": {"reward": 0.5},
        },
    }
    solution = mdpkit.solve(mdpkit.from_spec(spec))
    assert solution.states.space.is_wide
    check_same_answers(reloaded(solution), solution.policy)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_a_batch_in_every_form(suffix, reloaded):
    solution = shop()
    saved = reloaded(solution, suffix)
    frame = solution.to_pandas().sample(200, random_state=0)
    states = [solution.states[index] for index in frame.index]
    times = np.arange(200) % 3
    expected = [solution.action(state, time) for state, time in zip(states, times, strict=True)]
    assert len(set(expected)) > 10

    found = saved.lookup(frame, pd.Series(times * 1.0))
    assert list(found) == expected and found.index.equals(frame.index)
    plain = pd.DataFrame(states)
    for batch in [
        plain,
        plain.astype({"value": float, "rate": "float32", "tag": "category", "open": "boolean"}),
        plain.set_index(["tag", "value"]),
        plain.to_dict("list"),
        plain.to_dict("list") | {"q": np.array(list(plain["q"]))},
        [state | {"customer": 7} for state in states],
        iter(states),
    ]:
        assert list(saved.lookup(batch, times)) == expected
    assert len(saved.lookup(frame[:0])) == len(saved.lookup([])) == 0

    choices = saved.lookup_choices(frame)
    assert choices.index.equals(frame.index)
    assert np.array_equal(choices["units[0]"], frame["choices.units[0]"], equal_nan=True)
    assert saved.lookup_choices([STATE])["units[0]"].dtype == np.int64


def test_a_column_of_times_is_not_ignored(reloaded):
    saved = reloaded(solved("inventory"))
    frame = pd.DataFrame({"stock": [0, 0], "time": [0, 2]})
    records = frame.to_dict("records")
    for batch in (frame, frame.set_index("time"), frame.to_dict("list"), records, iter(records)):
        assert list(saved.lookup(batch)) == ["order(3)", "order(0)"]
    assert list(saved.lookup_choices(frame)["units"]) == [3, 0]
    assert list(saved.lookup(frame, time=0)) == ["order(3)", "order(3)"]
    assert list(reloaded(solved("forest")).lookup({"age": [0], "time": ["noon"]})) == ["wait"]


@pytest.mark.parametrize(
    ("batch", "time", "words"),
    [
        ({"stock": [0, 9, 9]}, 0, r"row 1: there is no state with stock=9.*\n.*1 more row"),
        (pd.DataFrame({"stock": [0, np.nan]}, ["a", "b"]), 0, r"row 1 \(index 'b'\).*stock=nan"),
        ({"stock": np.array([0.5])}, 0, "stock=0.5"),
        ({"stock": np.array([2**64 - 1], np.uint64)}, 0, "stock=18446744073709551615"),
        ([{"stock": 0}, {"stok": 0}], 0, "row 1: {'stok': 0} is not a state"),
        ({"stok": [0]}, 0, "no column 'stock'"),
        ({"stock": 0}, 0, r"not a column\n.*policy\[state\]"),
        ("stock", 0, "not a batch"),
        ({"stock": [0, 1]}, [0, 3], "row 1: there is no decision at time 3"),
        ({"stock": [0, 1]}, [None, 0], "row 0: there is no decision at time None"),
        ({"stock": [0, 1]}, [0], "1 time for 2 states"),
        ({"stock": [0]}, -1, "time -1\n.*from 0 to 2"),
        ([{"stock": 0, "time": 1}, {"stock": 0}], None, "row 1: there is no decision at time None"),
        ({"stock": [0]}, 0.5, "time 0.5"),
    ],
)
def test_a_bad_batch_is_explained(batch, time, words, reloaded):
    with pytest.raises(mdpkit.SpecError, match=words):
        reloaded(solved("inventory")).lookup(batch, time)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_unknown_state_is_named(suffix, reloaded):
    with pytest.raises(mdpkit.SpecError, match=r"no state 'hihg'\n.*Did you mean 'high'"):
        reloaded(solved("recycling-robot"), suffix)["hihg"]
    maze = solved("maze")
    cells = ({"row": 1, "column": column} for column in range(9))
    wall = next(cell for cell in cells if cell not in maze.states)
    with pytest.raises(mdpkit.SpecError, match=f"no state row=1, column={wall['column']}"):
        reloaded(maze, suffix)[wall]
    with pytest.raises(mdpkit.SpecError, match="no decision at time 3"):
        reloaded(solved("inventory"), suffix).action({"stock": 0}, 3)


def test_an_edited_sheet(tmp_path):
    path = tmp_path / "policy.csv"
    path.write_text(
        "My policy\n"
        "x;Value;Action;y;choices.a;choices.b\n"
        "0,5;1;go(1,2);TRUE;2;1\n"
        "0,5;1;go(5,6);FALSE;2;1\n"
        "1;1;sell(3);TRUE;;\n"
    )
    saved = mdpkit.load_policy(path)
    assert saved.choices({"x": 0.5, "y": False}) == {"b": 5, "a": 6}
    assert saved[{"x": 1, "y": True}] == "sell(3)"
    with pytest.raises(mdpkit.SpecError, match=r"does not say what the choices of 'sell\(3\)'"):
        saved.choices({"x": 1, "y": True})


@pytest.mark.parametrize("seed", range(4))
def test_columns_in_any_order(seed, tmp_path):
    solution, path = solved("inventory"), tmp_path / "policy.csv"
    solution.to_pandas().sample(frac=1, axis=1, random_state=seed).to_csv(path)
    check_same_answers(mdpkit.load_policy(path), solution.policy)


def test_an_array_may_be_called_schedule(reloaded):
    spec = {
        "discount": 0,
        "variables": {"schedule": {"min": 0, "max": 1, "size": 2}},
        "actions": {"a": {"reward": "schedule[1]"}, "b": {"reward": 0.5}},
    }
    solution = mdpkit.solve(mdpkit.from_spec(spec))
    check_same_answers(reloaded(solution, ".csv"), solution.policy)


def result_of(*states):
    return json.dumps({"states": [{"state": state, "action": "a"} for state in states]})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("state,action\na,x\na,y\n", "the state a is given twice"),
        ("x,action\n1,x\n,y\n", "policy.txt:3:1: the cell under 'x' is empty"),
        ("value,action\n1,x\n", "no column that names the states"),
        ("state,action,schedule[0],schedule[1]\na,x,x,\n", "a has no action at time 1"),
        ("state,action\n", "has no states"),
        ("state,action,schedule[1]\na,x,x\n", r"lacks the column schedule\[0\]"),
        ('state,action\na,"{""x"": 0.5, ""y"": 0.4}"\n', "in state a, .* are no distribution"),
        ('state,action\na,"{""x"": ""half""}"\n', "probability of 'x' is 'half'"),
        (result_of({"x": 1}, {"x": 1.0}), "x=1 is given twice"),
        (result_of({"x": 1}, {"y": 1}), "policy.txt:1:.* variables of the first"),
        (result_of({"x": {}}), "not a value"),
        (result_of("a", ["b"]), "not the name of a state"),
        (result_of("a")[:-5], "not valid JSON"),
    ],
)
def test_a_bad_result_is_explained(text, words, tmp_path):
    (tmp_path / "policy.txt").write_text(text)
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.load_policy(tmp_path / "policy.txt")


def test_a_compact_file_is_small(tmp_path, reloaded):
    spec = {
        "discount": 0,
        "variables": {"x": {"min": 0, "max": 399}, "y": {"min": 0, "max": 99}},
        "where": "(x + y) % 7 > 0",
        "actions": {"pick": {"choose": {"k": [0, 1, 2]}, "reward": "k == x * y % 101 % 3"}},
    }
    saved = reloaded(mdpkit.solve(mdpkit.from_spec(spec)))
    assert (tmp_path / "policy.npz").stat().st_size < len(saved) / 2
    x, y = np.divmod(np.arange(40_000)[::-1], 100)
    x, y = x[(x + y) % 7 > 0], y[(x + y) % 7 > 0]
    assert np.array_equal(saved.lookup_choices({"x": x, "y": y})["k"], x * y % 101 % 3)


def test_a_damaged_compact_file_is_refused(tmp_path, reloaded):
    uniform, path = mdpkit.evaluate(mdpkit.load("forest"), "uniform"), tmp_path / "policy.npz"
    reloaded(uniform)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    header = json.loads(arrays["mdpkit_policy"].tobytes())

    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position])
        with pytest.raises(mdpkit.SpecError, match=r"policy.npz: .* damaged"):
            mdpkit.load_policy(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 9]) + whole[position + 1 :])
        try:  # Some bytes, such as those of a date, do not matter.
            assert list(mdpkit.load_policy(path)) == list(uniform.policy)
        except mdpkit.SpecError:
            continue

    def with_header(**keys):
        return {"mdpkit_policy": np.frombuffer(json.dumps(header | keys).encode(), np.uint8)}

    for changes, words in [
        ({"decisions": arrays["decisions"] + 1}, "do not match its actions"),
        ({"decisions": arrays["decisions"][1:]}, "for each state and time"),
        ({"state_steps": arrays["state_steps"] * 2}, "age outside its domain"),
        ({"draw_probabilities": arrays["draw_probabilities"] / 2}, "not distributions"),
        ({"decisions": np.array([print], object)}, "Object arrays cannot be loaded"),
        (with_header(format_version=2), "newer format"),
        (with_header(variables={"age": 10**12}), "a value for each variable"),
    ]:
        np.savez(path, **arrays | changes)
        with pytest.raises(mdpkit.SpecError, match=words):
            mdpkit.load_policy(path)


def test_a_damaged_parquet_file_is_refused(tmp_path):
    solution, path = mdpkit.solve(mdpkit.load("forest")), tmp_path / "policy.parquet"
    solution.save(path)
    whole, n_refused = path.read_bytes(), 0
    for position, byte in enumerate(whole):
        path.write_bytes(whole[:position] + bytes([byte ^ 0x81]) + whole[position + 1 :])
        try:  # Some bytes, such as those of the values, do not matter.
            assert list(mdpkit.load_policy(path)) == list(solution.policy)
        except mdpkit.SpecError as error:
            assert "policy.parquet: " in str(error)
            n_refused += 1
    assert n_refused > 100


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path):
    path = tmp_path / "policy.npz"
    np.savez_compressed(path, mdpkit_policy=np.zeros(10**6, np.uint8))
    with pytest.raises(mdpkit.LimitError, match="unpack to 1,000,128 bytes"):
        mdpkit.load_policy(path, limits=mdpkit.Limits(max_file_size=10**5))

    boast = io.BytesIO()
    layout = {"descr": "|u1", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(boast, layout)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mdpkit_policy.npy", boast.getvalue())
    with pytest.raises(mdpkit.SpecError, match="damaged"):
        mdpkit.load_policy(path)


def test_a_policy_is_not_taken_for_a_model_nor_the_reverse(tmp_path):
    solved("forest").save(tmp_path / "policy.npz")
    with pytest.raises(mdpkit.SpecError, match="holds a policy, and not a model"):
        mdpkit.load(tmp_path / "policy.npz")
    np.savez(tmp_path / "model.npz", P=[[[1]]], R=[0])
    with pytest.raises(mdpkit.SpecError, match="holds a model, and not a policy"):
        mdpkit.load_policy(tmp_path / "model.npz")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(out, header):
        out.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "policy.npz").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", fill_the_disk)
    with pytest.raises(mdpkit.SpecError, match="No space left"):
        solved("forest").save(tmp_path / "policy.npz")
    with pytest.raises(mdpkit.SpecError, match="gives no format"):
        solved("forest").save(tmp_path / "policy.pkl")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("policy.npz", "old")]


def test_loading_needs_no_solver(tmp_path):
    for suffix in (".json", ".csv", ".npz"):
        solved("inventory").save(tmp_path / f"policy{suffix}")
    program = """
import sys
sys.modules.update(dict.fromkeys(["scipy", "numba", "pydantic", "pydantic_core", "pandas"]))
sys.modules.update(dict.fromkeys(["typer", "rich", "lark", "networkx", "loky", "toml_rs"]))
import mdpkit
for suffix in (".json", ".csv", ".npz"):
    policy = mdpkit.load_policy("policy" + suffix, limits=mdpkit.Limits())
    print(policy.choices({"stock": 0}), *policy.lookup({"stock": [0, 3]}, [0, 2], seed=0))
    try:
        policy[{"stock": 9}]
    except mdpkit.SpecError:
        assert "mdpkit.solvers" not in sys.modules
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["{'units': 3} order(3) order(0)"] * 3


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command in this process, which is quicker than `run`."""
    from typer.testing import CliRunner

    from mdpkit.cli.app import app_for

    monkeypatch.chdir(tmp_path)
    return lambda line: (
        CliRunner().invoke(app_for(line.split()[0]), line.split(), catch_exceptions=False).stdout
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_save_writes_what_the_commands_do(suffix, command, tmp_path):
    learned = mdpkit.learn(mdpkit.load("tmaze"), "sarsa", episodes=5, seed=1)
    for line, result in [
        ("solve inventory", solved("inventory")),
        ("learn tmaze --method sarsa --episodes 5 --seed 1", learned),
    ]:
        command(f"{line} -o theirs{suffix}")
        result.save(f"ours{suffix}")
        assert (tmp_path / f"ours{suffix}").read_bytes() == (
            tmp_path / f"theirs{suffix}"
        ).read_bytes()
        check_same_answers(mdpkit.load_policy(f"ours{suffix}"), result.policy)


def test_the_commands_write_and_take_a_compact_file(command):
    command("evaluate forest --policy harvest -o harvest.npz")
    assert list(mdpkit.load_policy("harvest.npz")) == ["wait", "wait", "cut"]
    result = json.loads(command("evaluate forest --policy harvest.npz --format json"))
    assert (
        result["initial_value"] == mdpkit.evaluate(mdpkit.load("forest"), "harvest").initial_value
    )
    for line, words in [
        ("check forest -o out.npz", "holds a single policy"),
        ("learn tmaze --method sarsa,q-learning -o out.npz", "holds a single policy"),
        ("solve forest --q -o out.npz", "has only the policy"),
        ("solve forest --format npz", "not text"),
        ("evaluate tmaze --policy harvest.npz", "harvest.npz: the policy's states go by age"),
    ]:
        with pytest.raises(mdpkit.SpecError, match=words):
            command(line)


def test_python_takes_a_file_wherever_it_takes_a_policy(tmp_path, reloaded):
    mdp, path = mdpkit.load("forest"), tmp_path / "policy.npz"
    harvest = mdpkit.evaluate(mdp, "harvest")
    saved, value = reloaded(harvest), pytest.approx(harvest.initial_value)
    for policy in (str(path), path, saved):
        assert mdpkit.simulate(mdp, policy, episodes=2, seed=0).exact_value == value
        assert mdpkit.compare(mdp, {"mine": policy})["mine"].initial_value == value
        assert mdpkit.sweep("forest", {"discount": [0.9]}, policy=policy)["initial_value"] == [
            value
        ]
    labelled = mdpkit.sweep("forest", {"discount": [0.9]}, policy={"old": saved, "new": path})
    assert labelled["policy_name"] == ["old", "new"]
    assert mdpkit.compare(mdp, [path, "optimal"])[str(path)].initial_value == value
    with pytest.raises(mdpkit.SpecError, match=r"cannot read missing\.json"):
        mdpkit.evaluate(mdp, "missing.json")

    # A file must fit the model, while a loaded policy carries over as a `Policy` does.
    saved = reloaded(mdpkit.solve(mdpkit.load("forest", parameters={"oldest": 5})))
    assert mdpkit.evaluate(mdp, saved).policy == solved("forest").policy
    with pytest.raises(mdpkit.SpecError, match="no state with age=3"):
        mdpkit.evaluate(mdp, path)


def test_a_sweep_does_not_resume_from_another_policy(tmp_path, reloaded):
    mdp, journal = mdpkit.load("forest"), tmp_path / "journal"
    for name in ("harvest", "optimal"):
        result = mdpkit.evaluate(mdp, name)
        table = mdpkit.sweep(
            "forest", {"discount": [0.9]}, policy=reloaded(result), journal=journal
        )
        assert table["initial_value"] == [pytest.approx(result.initial_value)]
