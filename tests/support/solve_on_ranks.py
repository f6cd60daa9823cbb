"""An MPI job that solves every case, and leaves the results in the current folder."""

import json
import os
import sys
from pathlib import Path

from distributed_models import CASES, FORMATS, MIRRORED_QUEUES, Case
from mpi4py import MPI

import mdpkit
from mdpkit.saved import fitting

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
report = Path(f"rank {world.rank}.json").absolute()
if world.rank:  # As on another machine, the first rank's files cannot be seen.
    report.with_suffix("").mkdir()
    os.chdir(report.stem)
fitting.PIECE = 7  # The rows of a policy then take several rounds to reach their owners.


def value_of_file(case, file):
    evaluated = mdpkit.evaluate(case.model(comm=world), file)
    return [evaluated.initial_value, evaluated.error_bound]


facts = {}
for name, case in CASES.items():
    solution = case.solved(comm=world)
    files = [f"{name}.{suffix}" for suffix in ("json", *FORMATS.get(name, ()))]
    for file in files:
        solution.save(file)
    last = world.bcast(solution.own_states[-1:], world.size - 1)[0]
    facts[name] = {
        "n_own": len(solution.own_values),
        "n_ghosts": solution.local.mdp.share.n_ghosts,
        "n_steps": len(solution.local.mdp.at_time(0).factors),
        "decisions": " ".join(each.explanation for each in solution.local.decisions),
        "last": [last, solution.value(last), solution.action(last)],
        "files": [value_of_file(case, file) for file in files if name in FORMATS],
    }
facts["queues"]["files"].append(value_of_file(Case(MIRRORED_QUEUES), "queues.npz"))
report.write_text(json.dumps(facts))
