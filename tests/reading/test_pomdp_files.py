"""Cassandra's format, against dense tables that are filled in one statement at a time."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

import mdpkit
from mdpkit import POMDP, LimitError, Limits, SpecError

HEAD = "discount: 0.5\nstates: low mid high\nactions: stay go\nobservations: dim lit\n"
BODY = "T: * identity\nO: * uniform\n"
NAMES = {"a": ["stay", "go"], "s": ["low", "mid", "high"], "o": ["dim", "lit"]}
AXES = {"T": "ass", "O": "aso", "R": "asso"}


@pytest.fixture
def loaded(tmp_path):
    def loaded(text, name="model.pomdp", **keywords):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return mdpkit.load(tmp_path / name, **keywords)

    return loaded


def dense(pomdp):
    """The probability and the reward of each action, state, next state and observation."""
    outcomes = pomdp.outcomes_at()
    pairs = np.repeat(np.arange(pomdp.mdp.n_pairs), np.diff(outcomes.offsets))
    ends = np.divmod(outcomes.targets, len(pomdp.observations))
    cells = pomdp.mdp.pair_actions[pairs], pomdp.mdp.pair_states[pairs], *ends
    probabilities, rewards = np.zeros((2, 2, 3, 3, 2))
    probabilities[cells], rewards[cells] = outcomes.probabilities, outcomes.rewards
    return probabilities, rewards


def random_file(rng):
    """Statements of every form, which overwrite each other, and the tables that they leave."""
    start = rng.dirichlet(np.ones(3))
    tables = {key: np.zeros([len(NAMES[axis]) for axis in axes]) for key, axes in AXES.items()}
    lines = [f"start: {' '.join(map(repr, start.tolist()))}"]

    def write(key, cell, value, word=None):
        tables[key][tuple(slice(None) if index is None else index for index in cell)] = value
        words = [
            "*" if index is None else rng.choice([NAMES[axis][index], str(index)])
            for axis, index in zip(AXES[key], cell, strict=False)
        ]
        numbers = " ".join(f"{x:.17e}" for x in np.ravel(value))
        lines.append(f"{key}:{rng.choice([':', ' : ']).join(words)}\n{word or numbers} # é")

    write("T", [None], 1 / 3, "uniform")
    write("O", [None], 1 / 2, "uniform")
    for key in rng.choice(list(AXES), 20):
        shape = tables[key].shape
        cell = [None if rng.random() < 0.4 else int(rng.integers(size)) for size in shape]
        form = rng.integers(5)
        if key == "R":
            given = max(2, form)
            write(key, cell[:given], rng.integers(-2, 3, shape[given:]))
        elif form == 0:
            write(key, [*cell[:2], None], 0)
            for column, probability in enumerate(rng.dirichlet(np.ones(shape[2]))):
                write(key, [*cell[:2], column], probability)
        elif form == 1 and key == "T":
            write(key, cell[:1], np.eye(3), "identity")
        elif form == 2 and key == "T":
            write(key, cell[:2], start, "reset")
        else:
            given = 1 + form % 2
            write(
                key, cell[:given], rng.multinomial(2, [1 / shape[2]] * shape[2], shape[given:2]) / 2
            )
    return HEAD + "\n".join(lines), start, tables


@pytest.mark.parametrize("seed", range(25))
def test_later_statements_of_any_form_replace_earlier_ones(seed, loaded):
    text, start, tables = random_file(np.random.default_rng(seed))
    sign, values = [(1, "reward"), (-1, "cost")][seed % 2]
    pomdp = pickle.loads(pickle.dumps(loaded(f"values: {values}\n{text}")))
    joint = tables["T"][..., None] * tables["O"][:, None]
    probabilities, rewards = dense(pomdp)
    assert pomdp.initial == pytest.approx(start)
    assert probabilities == pytest.approx(joint)
    assert rewards == pytest.approx(sign * tables["R"] * (joint > 0))
    means = sign * (joint * tables["R"]).sum(axis=(2, 3)).T.ravel()
    assert pomdp.mdp.rewards == pytest.approx(means)
    assert pomdp.mdp.outcomes[0].mean_rewards() == pytest.approx(means)
    for action, name in enumerate(pomdp.actions):
        expected = start @ joint[action].sum(axis=1)
        assert pomdp.observation_probabilities(start, name) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: mid", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: low high", [1, 0, 1]),
        ("start:\n1 0 0", [1, 0, 0]),
        ("start: 2.5e-1 .25 5E-1", [1, 1, 2]),
        ("start: 0.333333 0.333333 0.333333", [1, 1, 1]),
        ("start include: 0 mid", [1, 1, 0]),
        ("start exclude : low", [0, 1, 1]),
    ],
)
def test_every_form_of_the_start(line, weights, loaded):
    assert loaded(f"{HEAD}{line}\n{BODY}").initial == pytest.approx(
        np.divide(weights, sum(weights))
    )


@pytest.mark.parametrize("state", [1, 2, 3])
def test_the_start_may_be_a_state_whose_name_is_a_number(state, loaded):
    text = f"states: 1 2 3 actions: a observations: o start: {state} T: a identity O: a uniform"
    assert loaded(text, discount=0.5).initial.argmax() == state - 1


def test_keywords_can_be_names_and_signs_can_stand_apart(loaded):
    text = "states: start T\r\nactions: R observations: O discount:0\r\nstart: start T:R:*:T 1\r\n"
    pomdp = loaded(
        b"\xef\xbb\xbf# \xe9\n" + f"{text}O:R:*:O 1 R:*:start:*:*- 2".encode(), "m.POMDP"
    )
    assert (list(pomdp.states), pomdp.mdp.rewards.tolist()) == (["start", "T"], [-2, 0])


def test_a_file_without_observations_is_an_mdp(loaded):
    mdp = loaded("discount: 0.5 states: 2 actions: 1 T: 0 uniform R: 0 : * : 1 4")
    assert mdpkit.solve(mdp).values == pytest.approx([4, 4])


def test_the_criterion_can_be_replaced_and_the_observations_dropped(loaded):
    text = f"{HEAD}{BODY}R: go : * : * : lit 2"
    pomdp = loaded(text, horizon=3)
    assert isinstance(pomdp, POMDP)
    assert (pomdp.horizon, pomdp.discount, pomdp.parameters) == (3, 0.5, {})
    assert loaded(text, average=True).mdp.is_average
    assert mdpkit.solve(loaded(text, discount=0.9, observed=True)).values == pytest.approx([10] * 3)
    with pytest.raises(SpecError, match="no parameter n"):
        loaded(text, parameters={"n": 1})


def test_wildcards_take_no_room(loaded):
    text = "discount: 0.9 states: 30000 actions: 2 observations: 30000\n"
    text += "T: * uniform T: * : * : * 0.0 T: * identity O: *:*:* 0 O: *:*:7 1\n"
    text += "R: *:*:*:* -1 R: 1:*:*:7 3"
    tracemalloc.start()
    pomdp = loaded(text, limits=Limits(max_file_size=1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (pomdp.mdp.transitions.nnz, pomdp.mdp.rewards[:2].tolist()) == (60_000, [-1, 3])
    assert peak < 10**8


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("states: 100000000000 actions: 1", "--max-states"),
        ("states: 2 actions: 100000000000", "--max-actions"),
        ("states: 1000000 actions: 1000", "--max-transitions"),
        ("states: 1000000 actions: 1 T: * uniform", "--max-transitions"),
    ],
)
def test_limits_come_before_memory(text, limit, loaded):
    with pytest.raises(LimitError, match=limit):
        loaded(text)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("T: go : lwo : mid 1", ":7:9: there is no state 'lwo'"),
        ("T: 2 identity", ":7:4: there is no action 2"),
        ("T: go : low : mid 0.5", ":7:1: in `T: go : low`, the probabilities sum to 1.5"),
        ("O: go : low 0.5 0.4", ":7:1: in `O: go : low`, the probabilities sum to 0.9"),
        ("T: go : low 1 0", ":7:1: this `T` has 2 numbers, not 3"),
        ("T: go : low : low 1 0", "has 2 numbers, not 1"),
        ("T: go : low : mid -0.5", ":7:19: a probability must be from 0 to 1"),
        ("R: go : low : * : * 1,5", ":7:21: '1,5' is not a finite number"),
        ("R: go : low : * : * nan", "'nan' is not a finite number"),
        ("R: go : low : * 1", "has 1 number, not 2"),
        ("T: go : low : low : dim 1", "a colon too many"),
        ("T: go :", "the state is missing"),
        ("O: go identity", "square matrix"),
        ("O: go : low reset", "only in `T`"),
        ("valeus: cost", "Did you mean 'values'?"),
        ("values: profit", "reward or cost"),
        ("states: 2", "given twice"),
        ("start: 0.5 0.5", "2 numbers, not 3"),
        ("start: 0.5 0.5 0.5", "sum to 1.5"),
        ("start exclude: *", "every state"),
    ],
)
def test_a_mistake_names_its_place(line, words, loaded):
    with pytest.raises(SpecError) as caught:
        loaded(HEAD + BODY + line)
    assert "model.pomdp:7:" in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing", "empty"),
        ("actions: 2", "declares no states"),
        ("Tiger\nstates: 2", "'Tiger' does not begin"),
        ("states: a a actions: 1", "twice"),
        ("states: 0 actions: 1", "whole number from 1"),
        ("discount: 1.5 states: 1 actions: 1", "from 0 to 1"),
        ("states: 1 actions: 1 O: * uniform", "declares no observations"),
        (HEAD + "T: stay identity", "No `T` statement gives that row"),
        (HEAD.encode("utf-16"), "UTF-8"),
    ],
)
def test_mistakes_of_the_whole_file(text, words, loaded):
    with pytest.raises(SpecError, match=words):
        loaded(text)


def test_a_gap_that_could_matter_is_rescaled_with_a_warning(loaded):
    [warning] = loaded(f"{HEAD}{BODY}T: go : low 0.99999 0.000001 0").warnings
    assert "`T: go : low`, the probabilities sum to 0.999991" in warning


def test_the_commands(run):
    facts = json.loads(run("check", "-", "--format", "json", input=HEAD + BODY).stdout)
    assert (facts["observations"], facts["largest_block"]) == (2, 3)
    refused = run("frontier", "tiger", "--against", "risk")
    assert refused.returncode == 2
    assert "frontier does not apply" in refused.stderr
    assert "--observed" in refused.stderr
    assert "value at the start: 200" in run("solve", "tiger", "--observed").stdout
