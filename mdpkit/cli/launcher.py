"""What it means for the command that a launcher such as mpiexec has started several copies."""

import os
import sys
from collections.abc import Sequence

from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.errors import input_error
from mdpkit.cli import DISTRIBUTED

_INDEPENDENT = "MDPKIT_INDEPENDENT"
_HARMLESS = {"--version", "--help", "-h"}
_LAUNCHERS = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),  # Open MPI
    ("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI and Microsoft MPI
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # Slurm's srun
]
"""The variables by which each launcher tells a process its rank, and the number of ranks."""


def _launched() -> tuple[int, int]:
    """This process's rank and the number of ranks, as far as the environment says."""
    for names in _LAUNCHERS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


def world(is_distributed: bool) -> Communicator:
    """All the ranks of the job, or for a command that is not distributed, this process alone."""
    if not is_distributed:
        return ALONE
    from mdpkit.base.mpi import MPICommunicator, load_mpi

    return MPICommunicator(load_mpi().COMM_WORLD)


def join_job(arguments: Sequence[str]) -> Communicator:
    """Leave the speaking to the first rank, and refuse copies that would each do the whole job."""
    rank, n_copies = _launched()
    is_distributed = DISTRIBUTED in arguments
    is_allowed = os.environ.get(_INDEPENDENT) == "1" or not _HARMLESS.isdisjoint(arguments)
    if not is_distributed and (n_copies == 1 or is_allowed):
        return ALONE
    if rank:
        _fall_silent()
    if not is_distributed:
        raise input_error(
            f"{n_copies} copies of this command were started, and each would do all the work "
            "and write the same files",
            remedy=f"To share one model, give solve or evaluate {DISTRIBUTED}. "
            f"If each copy has its own job and files, set {_INDEPENDENT}=1.",
        )
    comm = world(is_distributed)
    if comm.size < n_copies:
        raise input_error(
            f"{n_copies} copies of this command were started, but MPI does not see them as one job",
            remedy="Start them with the mpiexec of the MPI library that mpi4py loads.",
        )
    if comm.rank:
        _fall_silent()
    return comm


def _fall_silent() -> None:
    """Drop what the command prints. The MPI library's own messages still get through."""
    sys.stdout = sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8")
