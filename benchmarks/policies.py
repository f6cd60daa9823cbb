"""What a saved policy costs to ship and to use, against a pickle and against a pandas merge."""

import pickle
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mdpkit
from benchmarks.measure import header, process, race, ratio_title, row, spec_path

N_ROWS = 1_000_000
"""The number of random states in a look-up."""
REPEATS = 2


def _solutions() -> Iterator[tuple[str, mdpkit.Solution]]:
    """Yield each title with its solution, so that only one is in memory at a time."""
    yield "grid", mdpkit.solve(mdpkit.load(spec_path("grid"), parameters={"n": 1000}))
    yield "chain", mdpkit.solve(mdpkit.load(spec_path("chain")))
    yield "inventory", mdpkit.solve(mdpkit.load(spec_path("inventory")))
    tandem = partial(mdpkit.load, spec_path("tandem"), parameters={"room": 199})
    yield "tandem, horizon 200", mdpkit.solve(tandem(horizon=200))
    plain = tandem()
    yield "tandem, uniform", mdpkit.evaluate(plain, "uniform")
    yield "tandem, logit", mdpkit.solve(replace(plain, question=replace(plain.question, logit=1.0)))


def _fresh(statement: str) -> partial[str]:
    return partial(process, [sys.executable, "-c", statement])


def _shipping(solution: mdpkit.Solution, compact: Path, pickled: Path) -> list[Any]:
    """The size of the compact file, and the time in which a new process has loaded it."""
    size = compact.stat().st_size
    ours, theirs = race(
        _fresh(f"import mdpkit; mdpkit.load_policy({str(compact)!r})"),
        _fresh(f"import pickle; pickle.load(open({str(pickled)!r}, 'rb'))"),
        repeats=REPEATS,
    )
    return [size / solution.mdp.n_states, pickled.stat().st_size / size, ours, theirs / ours]


def _looking_up(solution: mdpkit.Solution, policy: mdpkit.SavedPolicy) -> list[Any]:
    """Millions of rows a second, against a merge with a table of the actions, made beforehand."""
    variables, rng = list(policy.variables), np.random.default_rng(0)
    states = solution.to_pandas()[variables]
    asked = states.sample(N_ROWS, replace=True, random_state=rng, ignore_index=True)
    if policy.horizon is None:
        table, times = states.assign(action=policy.lookup(states)), 0
    else:
        table = pd.concat(
            states.assign(time=time, action=policy.lookup(states, time))
            for time in range(policy.horizon)
        )
        asked["time"] = times = rng.integers(policy.horizon, size=N_ROWS)

    look_up, merge = partial(policy.lookup, asked, times), partial(asked.merge, table, "left")
    assert list(look_up()) == list(merge()["action"])
    ours, theirs = race(look_up, merge, repeats=REPEATS)
    return [N_ROWS / ours / 1e6, theirs / ours]


def saved_policies() -> None:
    """Measure the compact file against a pickle of the solution, and `lookup` against a merge."""
    sizes = "bytes a state", ratio_title("pickle / .npz, size")
    loading = "load, s", ratio_title("pickle / .npz, load")
    looking_up = "million rows a second", ratio_title("merge / lookup")
    header("model", "states", *sizes, *loading, *looking_up)
    with tempfile.TemporaryDirectory() as folder:
        compact, pickled = Path(folder, "policy.npz"), Path(folder, "solution.pickle")
        for title, solution in _solutions():
            pickled.write_bytes(pickle.dumps(solution))
            solution.save(compact)
            shipping = _shipping(solution, compact, pickled)
            looking = _looking_up(solution, mdpkit.load_policy(compact))
            row(title, f"{solution.mdp.n_states:,}", *shipping, *looking)
