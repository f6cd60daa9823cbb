"""An MPI job of two ranks in which one thing after another goes wrong. Each rank lists its errors.

If a rank were left waiting, the job would never end.
"""

import json
import tomllib
from pathlib import Path

import numpy as np
from distributed_models import QUEUES, TRIANGLE, TWO_STATES
from mpi4py import MPI

import mdpkit

world = MPI.COMM_WORLD


def shared(text, **options):
    return mdpkit.from_spec(tomllib.loads(text), comm=world, **options)


def fail_on_last_rank(_):
    if world.rank == 1:
        raise ZeroDivisionError("in the callback")


def out_of_step():
    solution = mdpkit.solve(queues)
    with solution.local.mdp.comm.together():
        return solution.value({"x": 0, "y": 0}) if world.rank else solution.local.mean_over(start)


class OwnTable(dict):
    """A policy for this rank's own states. The last rank lists one that does not exist."""

    def items(self):
        states = [*queues.own_states, *[{"x": 99, "y": 0}] * world.rank]
        return [(state, "serve(0.15,0.15)") for state in states]


queues = shared(QUEUES, discount=0.9)
start = queues.local.start
smaller = shared(QUEUES, discount=0.9, parameters={"room": 5})
mdpkit.solve(smaller).save("fewer.npz")
for name in ("queues.npz", "twice.csv"):
    mdpkit.solve(queues).save(name)
if world.rank == 0:
    table = Path("twice.csv").read_text()
    Path("twice.csv").write_text(table + table.splitlines()[-1])
    with np.load("queues.npz") as arrays:
        np.savez("damaged.npz", **dict(arrays) | {"state_steps": arrays["state_steps"] + 1})
        np.savez("by columns.npz", **{name: np.asfortranarray(arrays[name]) for name in arrays})
    Path("malformed.json").write_text(json.dumps({"states": [{"state": {"z": 0}, "action": "go"}]}))
one_state = shared(TWO_STATES.replace("next = { x = 1 }", "next = { x = 0 }"))
attempts = {
    "outside where": lambda: shared(TRIANGLE.replace('a = "a - units"', 'b = "units"')),
    "two mistakes": lambda: shared(
        TRIANGLE.replace("sqrt(units)", "sqrt(units - 2)") + 'reward = "1 / (a + b)"'
    ),
    "no action": lambda: shared(TRIANGLE + 'when = "b > 0"'),
    "too large": lambda: shared(QUEUES, limits=mdpkit.Limits(max_states=50)),
    "missing file": lambda: mdpkit.load("missing.toml", comm=world),
    "other parameters": lambda: shared(QUEUES, parameters={"room": 5 + world.rank}),
    "other discounts": lambda: shared(QUEUES, discount=0.5 + world.rank / 10),
    "not a communicator": lambda: mdpkit.load("forest", comm=2),
    "bad policy": lambda: mdpkit.evaluate(
        queues, lambda state: "serve(0.15,0.15)" if state["x"] < 11 else "rest"
    ),
    "own states and a wrong one": lambda: mdpkit.evaluate(queues, OwnTable()),
    "policy with more states": lambda: mdpkit.evaluate(smaller, "queues.npz"),
    "policy with fewer states": lambda: mdpkit.evaluate(queues, "fewer.npz"),
    "state given twice": lambda: mdpkit.evaluate(queues, "twice.csv"),
    "malformed state": lambda: mdpkit.evaluate(one_state, "malformed.json"),
    "damaged policy": lambda: mdpkit.evaluate(queues, "damaged.npz"),
    "missing policy": lambda: mdpkit.evaluate(queues, "missing.npz"),
    "no such state": lambda: mdpkit.solve(queues).value({"x": 12, "y": 0}),
    "callback": lambda: mdpkit.solve(queues, progress=fail_on_last_rank),
    "unwritable": lambda: mdpkit.solve(queues).save("no/such/folder.csv"),
    "out of step": out_of_step,
    "few iterations": lambda: mdpkit.solve(queues, max_iterations=1),
    "no time on one rank": lambda: mdpkit.solve(queues, time_limit=1000 * world.rank),
    "average": lambda: shared(QUEUES, average=True),
    "total": lambda: mdpkit.load("gambler", comm=world),
    "listed": lambda: mdpkit.load("tmaze", comm=world),
    "continuous": lambda: mdpkit.load("admission", comm=world),
    "observations": lambda: mdpkit.load("tiger", comm=world),
    "logit": lambda: shared("logit = 1" + QUEUES),
    "constraints": lambda: shared('constraints = { few = "lost <= 1" }' + QUEUES),
    "gym": lambda: mdpkit.load("gym:FrozenLake-v1", comm=world),
    "linear program": lambda: mdpkit.solve(queues, "linear-program"),
    "direct": lambda: mdpkit.evaluate(queues, "slow", "direct"),
    "history": lambda: mdpkit.solve(queues, history=True),
    "simulate": lambda: mdpkit.simulate(queues, "slow"),
    "learn": lambda: mdpkit.learn(queues, "q-learning"),
    "explain": lambda: mdpkit.explain(queues),
    "compare": lambda: mdpkit.compare(queues, ["slow", "uniform"]),
}
errors = {}
for name, attempt in attempts.items():
    try:
        attempt()
    except Exception as error:
        errors[name] = f"{type(error).__name__}: {error}"
# On the last rank alone, this model has a row fewer.
fewer = shared(TRIANGLE.replace('"a >= 5"', '"a >= 5 and units != 5"'))
errors["in another model"] = mdpkit.evaluate(shared(TRIANGLE), mdpkit.solve(fewer)).initial_value
errors["in its own model"] = mdpkit.solve(fewer).initial_value
# No rank may hold all the 144 states of the file.
limited = shared(QUEUES, discount=0.9, limits=mdpkit.Limits(max_states=100))
errors["within a share's limits"] = mdpkit.evaluate(limited, "queues.npz").initial_value
errors["stored by columns"] = mdpkit.evaluate(queues, "by columns.npz").initial_value
errors["afterwards"] = mdpkit.solve(queues).initial_value
Path(f"rank {world.rank}.json").write_text(json.dumps(errors))
