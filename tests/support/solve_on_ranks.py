"""An MPI job that solves every case, and leaves the results in the current folder."""

import json
import sys
from pathlib import Path

from distributed_models import CASES, FORMATS
from mpi4py import MPI

PLUMBING = ("mpi.py", "communicator.py", "shares.py", "sparse.py", "distributed.py")


class Strict(MPI.Intracomm):
    """It fails if the ranks make a collective call from different lines, which MPI would allow."""

    def Allreduce(self, *arguments):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.endswith((*PLUMBING, "contextlib.py", "functools.py")):
            frame = frame.f_back
        places = self.allgather(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        if len(set(places)) > 1:
            print("out of step at", places, file=sys.stderr, flush=True)
            self.Abort(1)
        super().Allreduce(*arguments)


world = Strict(MPI.COMM_WORLD)
facts = {}
for name, case in CASES.items():
    solution = case.solved(comm=world)
    for suffix in ("json", *FORMATS.get(name, ())):
        solution.save(f"{name}.{suffix}")
    last = world.bcast(solution.own_states[-1:], world.size - 1)[0]
    facts[name] = {
        "n_own": len(solution.own_values),
        "n_ghosts": solution.local.mdp.share.n_ghosts,
        "n_steps": len(solution.local.mdp.at_time(0).factors),
        "last": [last, solution.value(last), solution.action(last)],
    }
Path(f"rank {world.rank}.json").write_text(json.dumps(facts))
