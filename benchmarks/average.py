"""The long-run average, against our own discounted solve, and against Storm and MDPSolver."""

import multiprocessing
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import mdpkit
from benchmarks.measure import ACCURACY, header, race, ratio_title, row, spec_path, timed

_MODELS = ("tandem", "heavy-load", "pipeline", "routing", "polling")
_PATIENCE = 5
"""A peer is stopped after this many times our own time."""

Peer = Callable[[mdpkit.MDP, float], Callable[[], float]]
"""From a model and its gain, prepares the call that is timed, which returns the gain it finds."""


def _by_state(mdp: mdpkit.MDP, by_row: list[Any]) -> list[list[Any]]:
    return [by_row[first:end] for first, end in pairwise(mdp.state_offsets.tolist())]


def _by_row(mdp: mdpkit.MDP, by_entry: np.ndarray) -> list[list[Any]]:
    entries = by_entry.tolist()
    return [entries[first:end] for first, end in pairwise(mdp.transitions.indptr.tolist())]


def _mdpsolver(mdp: mdpkit.MDP, gain: float, sweeps: int) -> Callable[[], float]:
    import mdpsolver

    matrix, model = mdp.transitions, mdpsolver.model()
    model.mdp(
        rewards=_by_state(mdp, mdp.rewards.tolist()),
        tranMatProbs=_by_state(mdp, _by_row(mdp, matrix.data)),
        tranMatColumns=_by_state(mdp, _by_row(mdp, matrix.indices)),
    )

    def solve() -> float:
        tolerance = 2 * ACCURACY * abs(gain)
        model.solve("mpi", tolerance, criterion="average", parIterLim=sweeps, makeFinalCheck=False)
        values = np.array(model.getValueVector())
        best = np.maximum.reduceat(mdp.rewards + matrix @ values, mdp.state_offsets[:-1])
        return float((best - values)[0])

    return solve


def _storm(mdp: mdpkit.MDP, gain: float) -> Callable[[], float]:
    """At its default precision of 1e-6, since stormpy cannot set that of this method."""
    import stormpy

    matrix = mdp.transitions
    rows = zip(mdp.rewards, _by_row(mdp, matrix.indices), _by_row(mdp, matrix.data), strict=True)
    lines = ["@type: MDP", "@parameters", "", "@reward_models", "reward", "@nr_states"]
    lines += [str(mdp.n_states), "@nr_choices", str(mdp.n_pairs), "@model"]
    for state, actions in enumerate(_by_state(mdp, list(rows))):
        lines.append(f"state {state} [0]" + " init" * (state == 0))
        for action, (reward, targets, chances) in enumerate(actions):
            lines.append(f"\taction {action} [{reward}]")
            lines += [f"\t\t{t} : {p}" for t, p in zip(targets, chances, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.drn"
        path.write_text("\n".join(lines) + "\n")
        model = stormpy.build_model_from_drn(str(path))
    [formula] = stormpy.parse_properties("Rmax=? [ LRA ]")
    return lambda: float(stormpy.model_checking(model, formula).get_value(0))


def _serve(peer: Peer, mdp: mdpkit.MDP, gain: float, pipe: Connection) -> None:
    call = peer(mdp, gain)
    pipe.send("ready")
    pipe.send(timed(call))


def _time_of(peer: Peer, mdp: mdpkit.MDP, gain: float, most_seconds: float) -> tuple[float, str]:
    """A peer's seconds and its relative error, in a process that is stopped if it takes long."""
    pipe, its_end = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=_serve, args=(peer, mdp, gain, its_end))
    worker.start()
    its_end.close()
    try:
        pipe.recv()
        if not pipe.poll(most_seconds):
            return most_seconds, "stopped"
        seconds, found = pipe.recv()
        return seconds, f"{abs(found / gain - 1):.0e}"
    finally:
        worker.kill()
        worker.join()


def against_discount() -> None:
    """Solve for the gain and the bias, against the same model at a discount of 0.999."""
    header("model", "states", "average, s", "discounted, s", ratio_title("discounted / average"))
    for name in _MODELS:
        average = mdpkit.load(spec_path(name), average=True)
        discounted = mdpkit.load(spec_path(name), discount=0.999)
        solves = (partial(mdpkit.solve, mdp) for mdp in (average, discounted))
        ours, floor = race(*solves, repeats=2)
        row(name, f"{average.n_states:,}", ours, floor, floor / ours)


def against_peers() -> None:
    """The same solve, against the quicker of two peers."""
    titles = ("Storm, s", "its error", "MDPSolver, s", "its error")
    header("model", "mdpkit, s", *titles, ratio_title("the quicker / mdpkit"))
    for name in _MODELS:
        mdp = mdpkit.load(spec_path(name), average=True)
        gain = mdp.sign * mdpkit.solve(mdp).values[0]
        ours, _ = timed(partial(mdpkit.solve, mdp))
        limit = _PATIENCE * ours
        storm = _time_of(_storm, mdp, gain, limit)
        solver = min(_time_of(partial(_mdpsolver, sweeps=k), mdp, gain, limit) for k in (50, 500))
        ratio = min(storm[0], solver[0]) / ours
        is_stopped = storm[1] == solver[1] == "stopped"
        row(name, ours, *storm, *solver, f"over {_PATIENCE}" if is_stopped else ratio)
