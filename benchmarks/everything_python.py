"""Each public function in a warm process, beside a peer or the least that the work needs."""

import io
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import networkx
import numpy as np
import pandas
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from matplotlib.figure import Figure
from scipy import sparse

import mdpkit
from benchmarks.everything_models import SIZES, STEPS, Call, Model, Work

Calls = tuple[Call, Call]

_PRODUCTS = 100
_DISCOUNTS = np.linspace(0.8, 0.95, 8).tolist()
_BY_PRODUCTS = f"{_PRODUCTS} products with the matrix in scipy"
_BY_ENTRIES = "scipy making the matrix from its entries"
_BY_DRAWS = "numpy drawing two numbers a step"
_BY_IMAGE = "matplotlib saving an image of the values"


# Floors


def _products(model: Model) -> Call:
    matrix, values = model.mdp.transitions, model.solution.values
    return lambda: all((matrix @ values).size for _ in range(_PRODUCTS))


def _entries(model: Model) -> Call:
    entries = model.mdp.transitions.tocoo()
    return lambda: sparse.csr_array((entries.data, entries.coords), entries.shape)


def _draws(n_steps: int) -> Call:
    return partial(np.random.default_rng(0).random, 2 * int(n_steps))


def _image(model: Model) -> Call:
    side = int(model.mdp.n_states**0.5)
    values = model.solution.values[: side * side].reshape(side, side)
    return lambda: _save(Figure().add_subplot().imshow(values))


def _save(drawn: Any) -> None:
    """Render the figure of some axes, or of the first of several."""
    first = drawn[0] if isinstance(drawn, list | tuple | np.ndarray) else drawn
    first.figure.savefig(io.BytesIO(), format="png")


# Making a model


def _from_spec(model: Model) -> Calls:
    spec = tomllib.loads(model.path.read_text())
    return partial(mdpkit.from_spec, spec, parameters=model.parameters), _entries(model)


def _from_pairs(model: Model) -> Calls:
    mdp = model.mdp
    arrays = mdp.pair_states, mdp.pair_actions, mdp.transitions, mdp.rewards
    return partial(mdpkit.from_pairs, *arrays, discount=0.9), _entries(model)


def _from_arrays(model: Model) -> Calls:
    mdp, n_actions = model.mdp, len(model.mdp.actions)
    matrices = [mdp.transitions[action::n_actions] for action in range(n_actions)]
    rewards = mdp.rewards.reshape(-1, n_actions)
    return partial(mdpkit.from_arrays, matrices, rewards, discount=0.9), _entries(model)


def _from_function(model: Model) -> Calls:
    last, speeds = SIZES[model.size] - 1, (1, 2)

    def step(place: int, speed: int) -> list[tuple[float, int, float]]:
        return [(0.8, min(place + speed, last), -speed), (0.2, max(place - 1, 0), -1.0)]

    def call_all() -> list[Any]:
        return [step(place, speed) for place in range(last + 1) for speed in speeds]

    return partial(mdpkit.from_function, step, speeds, initial=0, discount=0.9), call_all


def _from_gymnasium(model: Model) -> Calls:
    lake = generate_random_map(model.parameters["n"], p=0.9, seed=0)
    make = partial(gymnasium.make, "FrozenLake-v1", desc=lake)
    return partial(mdpkit.from_gymnasium, make(), discount=0.99), make


def _estimate(model: Model) -> Calls:
    ours = partial(mdpkit.estimate, model.log, discount=0.9)
    return ours, lambda: pandas.read_csv(model.log).value_counts()


# Solving


def _solve(model: Model) -> Calls:
    return partial(mdpkit.solve, model.mdp), _products(model)


def _evaluate(model: Model) -> Calls:
    return partial(mdpkit.evaluate, model.mdp, model.solution.policy), _products(model)


def _visits(model: Model) -> Calls:
    evaluate, _ = _evaluate(model)
    return lambda: evaluate().visits, evaluate


def _evaluate_function(model: Model) -> Calls:
    mdp, action = model.mdp, model.mdp.actions[1]
    by_index = partial(mdpkit.evaluate, mdp, np.ones(mdp.n_states, int))
    return partial(mdpkit.evaluate, mdp, lambda _: action), by_index


def _compare(model: Model) -> Calls:
    mdp, policies = model.mdp, {"best": model.solution.policy, "uniform": "uniform"}

    def one_by_one() -> list[Any]:
        return [mdpkit.evaluate(mdp, policy).measures for policy in policies.values()]

    return lambda: mdpkit.compare(mdp, policies).to_pandas(), one_by_one


def _frontier(model: Model) -> Calls:
    return partial(mdpkit.frontier, model.mdp, "late"), partial(mdpkit.solve, model.mdp)


def _swept(model: Model) -> mdpkit.Sweep:
    vary = {"discount": _DISCOUNTS}
    return mdpkit.sweep(model.path, vary, parameters=model.parameters, workers=1)


def _sweep(model: Model) -> Calls:
    load = partial(mdpkit.load, model.path, parameters=model.parameters)
    models = [load(discount=discount) for discount in _DISCOUNTS]
    return partial(_swept, model), lambda: list(map(mdpkit.solve, models))


# Sampling


def _simulate(model: Model) -> Calls:
    ours = partial(mdpkit.simulate, model.mdp, model.solution.policy, **model.sampling)
    return ours, _draws(ours().lengths.sum())


def _learn(model: Model) -> Calls:
    length = min(STEPS, model.mdp.horizon or STEPS)
    ours = partial(mdpkit.learn, model.mdp, **model.sampling)
    return ours, _draws(model.sampling["episodes"] * length)


def _to_gymnasium(model: Model) -> Calls:
    def walk(make: Call) -> None:
        env = make()
        env.reset(seed=0)
        for _ in range(5000):
            _, _, terminated, truncated, _ = env.step(1)
            if terminated or truncated:
                env.reset()

    lake = partial(gymnasium.make, "FrozenLake-v1")
    return partial(walk, partial(mdpkit.to_gymnasium, model.mdp)), partial(walk, lake)


# Results


def _to_pandas(model: Model) -> Calls:
    solution = model.solution
    columns = {"value": solution.values, "action": solution.policy.action_indices()}
    return solution.to_pandas, partial(pandas.DataFrame, columns)


def _to_networkx(model: Model) -> Calls:
    entries = model.mdp.transitions.tocoo()
    edges = list(zip(*(each.tolist() for each in entries.coords), strict=True))
    ours = partial(mdpkit.to_networkx, model.mdp, max_edges=10**7)
    return ours, partial(networkx.MultiDiGraph, edges)


def _plot(
    name: str,
    subject: Callable[[Model], Any],
    kinds: list[str],
    sizes: Sequence[str] = tuple(SIZES),
) -> Work:
    """Drawing and rendering what `subject` gives, with the public function of this name."""

    def prepare(model: Model) -> Calls:
        draw = partial(getattr(mdpkit, name), subject(model))
        return lambda: _save(draw(**_fresh_axes(name))), _image(model)

    return Work(name, _BY_IMAGE, prepare, kinds, sizes)


def _fresh_axes(name: str) -> dict[str, Any]:
    """Axes of a figure of their own, for a function that takes one pair."""
    takes_several = name in ("plot", "plot_distributions", "plot_learning")
    return {} if takes_several else {"ax": Figure().add_subplot()}


def _solution(model: Model) -> mdpkit.Solution:
    return model.solution


def _learning(model: Model) -> mdpkit.Learning:
    return mdpkit.learn(model.mdp, **model.sampling)


def _recorded(model: Model) -> mdpkit.Learning:
    return mdpkit.learn(model.mdp, "td", policy="uniform", record=True, max_steps=STEPS, seed=0)


FUNCTIONS = (
    Work("load", _BY_ENTRIES, lambda model: (model.load, _entries(model))),
    Work("from_spec", _BY_ENTRIES, _from_spec, ["clinic"]),
    Work("from_pairs", _BY_ENTRIES, _from_pairs, ["queues", "rows"]),
    Work("from_arrays", _BY_ENTRIES, _from_arrays, ["queues", "rows"]),
    Work("from_function", "calling the function for each pair", _from_function, ["clinic"]),
    Work("from_gymnasium", "making the environment", _from_gymnasium, ["grid"]),
    Work("estimate", "counting the rows with pandas", _estimate, ["clinic"]),
    Work("solve", _BY_PRODUCTS, _solve),
    Work("evaluate", _BY_PRODUCTS, _evaluate),
    Work("evaluate-visits", "evaluate without the visits", _visits),
    Work("evaluate-function", "evaluate with an array", _evaluate_function, ["grid", "rows"]),
    Work("compare", "evaluating each policy", _compare, ["clinic"]),
    Work("frontier", "one solve", _frontier, ["clinic"]),
    Work("sweep", "the solves alone", _sweep, ["grid", "clinic"]),
    Work("simulate", _BY_DRAWS, _simulate),
    Work("learn", _BY_DRAWS, _learn),
    Work("to_gymnasium", "as many steps in FrozenLake", _to_gymnasium, ["grid", "rows"]),
    Work("to_pandas", "a frame of two arrays", _to_pandas),
    Work("to_networkx", "networkx adding the edges", _to_networkx, ["rows"], ["tiny", "medium"]),
    _plot("plot", _solution, ["grid", "clinic"]),
    _plot("plot_values", _solution, ["parts", "rows"]),
    _plot("plot_policy", _solution, ["parts", "rows"]),
    _plot("plot_q", _solution, ["rows"], ["tiny"]),
    _plot("plot_schedule", _solution, ["parts"]),
    _plot("plot_distributions", _solution, ["parts", "clinic"]),
    _plot("plot_convergence", lambda model: mdpkit.solve(model.mdp, history=True), ["clinic"]),
    _plot("plot_frontier", lambda model: mdpkit.frontier(model.mdp, "late"), ["clinic"], ["tiny"]),
    _plot("plot_sweep", _swept, ["clinic"], ["tiny"]),
    _plot("plot_learning", _learning, ["clinic"]),
    _plot("plot_returns", _learning, ["clinic"]),
    _plot("plot_errors", _learning, ["clinic"]),
    _plot("plot_td_errors", _recorded, ["clinic"], ["tiny"]),
)
