"""An MPI job that solves every case, and leaves the results in the current folder."""

import json
from pathlib import Path

from distributed_models import CASES, FORMATS
from mpi4py import MPI

world = MPI.COMM_WORLD
facts = {}
for name, case in CASES.items():
    solution = case.solved(comm=world)
    for suffix in ("json", *FORMATS.get(name, ())):
        solution.save(f"{name}.{suffix}")
    last = world.bcast(solution.own_states[-1:], world.size - 1)[0]
    facts[name] = {
        "n_own": len(solution.own_values),
        "n_ghosts": solution.share.mdp.share.n_ghosts,
        "n_steps": len(solution.share.mdp.at_time(0).factors),
        "last": [last, solution.value(last), solution.action(last)],
    }
Path(f"rank {world.rank}.json").write_text(json.dumps(facts))
