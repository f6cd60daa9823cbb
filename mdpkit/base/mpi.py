"""The `Communicator` of an MPI job, on mpi4py.

A rank that fails must not leave the others waiting. So every collective call begins with a roll
call, in which each rank says what it is about to do. A rank that has failed answers the roll call
from the handler of its `together` block instead. The others then drop their work, and meet it
there to learn of the error.
"""

import math
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from functools import cached_property
from typing import Any, cast

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.clock import OutOfTime
from mdpkit.base.communicator import Communicator, T
from mdpkit.base.errors import MOST_PROBLEMS, LimitError, Problem, SpecError, input_error
from mdpkit.base.extras import import_optional
from mdpkit.base.threads import available_cores

_END = object()


class _Call(IntEnum):
    """The answers to a roll call."""

    ENTER = auto()
    LEAVE = auto()
    GATHER = auto()
    BROADCAST = auto()
    COMBINE = auto()
    MAX = auto()
    MIN = auto()
    ANY = auto()
    ALL = auto()
    ANY_EACH = auto()
    SEND = auto()
    EXCHANGE = auto()
    STREAM = auto()
    FAILED = auto()
    """It comes last, so that it is the largest answer."""


class _Abandoned(BaseException):
    """Another rank has failed. Only a `together` block may catch this."""


def load_mpi() -> Any:
    """Import mpi4py's `MPI`, which starts MPI, or raise `SpecError` with how to install it."""
    import_optional("mpi4py", "a distributed model", "mpi4py mpich")
    try:
        return import_optional("mpi4py.MPI", "a distributed model", "mpich")
    except RuntimeError:
        message = "mpi4py finds no MPI library"
        raise input_error(
            message, remedy="Load your cluster's, or run: pip install mpich"
        ) from None


class MPICommunicator(Communicator):
    """The ranks of one of mpi4py's communicators."""

    is_distributed = True

    def __init__(self, comm: Any) -> None:
        self._mpi = load_mpi()
        if not isinstance(comm, self._mpi.Intracomm) or comm == self._mpi.COMM_NULL:
            message = f"comm must be a communicator of mpi4py, not {type(comm).__name__}"
            raise input_error(message, remedy="Pass mpi4py.MPI.COMM_WORLD.")
        self._comm = comm
        self.rank, self.size = comm.rank, comm.size

    # Failing together

    def _roll_call(self, call: _Call, number: float = 0.0) -> float:
        """Make sure that all the ranks are making this same call, and give their largest number."""
        is_nan = math.isnan(number)  # MPI does not say what the maximum makes of NaN.
        answers = np.array([call, -call, is_nan, 0.0 if is_nan else number], float)
        self._comm.Allreduce(self._mpi.IN_PLACE, answers, self._mpi.MAX)
        highest, lowest = answers[0], -answers[1]
        if highest == _Call.FAILED != call:
            raise _Abandoned
        if highest != lowest and call != _Call.FAILED:
            raise RuntimeError("the ranks are out of step, since they did not make the same calls")
        return math.nan if answers[2] else float(answers[3])

    @contextmanager
    def together(self) -> Iterator[None]:
        # With this first roll call, a rank's handler is always that of the block that all are in.
        self._roll_call(_Call.ENTER)
        try:
            yield
            self._roll_call(_Call.LEAVE)
        except _Abandoned:
            raise _joint_error(self._comm.allgather(None)) from None
        except Exception as error:
            self._roll_call(_Call.FAILED)
            errors = self._comm.allgather(_portable(error, self.rank))
            if isinstance(error, SpecError):
                raise _joint_error(errors) from None
            raise

    def default_threads(self) -> int:
        return self._own_cores

    @cached_property
    def _own_cores(self) -> int:
        """The cores that this rank may use, divided among the ranks that may use any of them."""
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = os.sched_getaffinity(0) if has_affinity else set(range(available_cores()))
        host = socket.gethostname()
        places = self.gather((host, cores))
        n_sharing = sum(1 for other, theirs in places if other == host and theirs & cores)
        return max(1, len(cores) // n_sharing)

    # Reductions

    def gather(self, item: T) -> list[T]:
        self._roll_call(_Call.GATHER)
        return list(self._comm.allgather(item))

    def from_first(self, item: T) -> T:
        self._roll_call(_Call.BROADCAST)
        return cast(T, self._comm.bcast(item))

    def combined(self, item: T, combine: Callable[[T, T], T]) -> T:
        # One rank has the result first, and sends it round, so all of them get the same rounding.
        self._roll_call(_Call.COMBINE)
        return cast(T, self._comm.allreduce(item, combine))

    def max(self, number: float) -> float:
        return self._roll_call(_Call.MAX, number)

    def min(self, number: float) -> float:
        return -self._roll_call(_Call.MIN, -number)

    def any(self, holds: Any) -> bool:
        return bool(self._roll_call(_Call.ANY, bool(holds)))

    def all(self, holds: Any) -> bool:
        return not self._roll_call(_Call.ALL, not holds)

    def any_each(self, mask: Array) -> Array:
        result = np.array(mask, bool)
        self._roll_call(_Call.ANY_EACH)
        self._comm.Allreduce(self._mpi.IN_PLACE, result, self._mpi.LOR)
        return result

    # Moving data

    def exchange(
        self, items: Array, counts: Array, expected: Array | None = None
    ) -> tuple[Array, Array]:
        if expected is None:
            self._roll_call(_Call.EXCHANGE)
            expected = np.array(self._comm.alltoall(counts.tolist()))
        items, received = np.ascontiguousarray(items), np.empty(expected.sum(), items.dtype)
        self._roll_call(_Call.EXCHANGE)
        self._comm.Alltoallv(
            [items.view(np.uint8), counts * items.itemsize],
            [received.view(np.uint8), expected * items.itemsize],
        )
        return received, expected

    def sent_to(self, rank: int, item: T) -> T | None:
        self._roll_call(_Call.SEND)
        if rank == self.rank:
            return cast(T, self._comm.recv(source=0)) if rank else item
        if self.is_first:
            self._comm.send(item, rank)
        return None

    def in_turn(self, items: Iterable[T]) -> Iterator[T]:
        own = iter(items)
        for sender in range(self.size):
            while True:
                item = next(own, _END) if sender == self.rank else _END
                self._roll_call(_Call.STREAM)
                if self._comm.bcast(item is _END, sender):
                    break
                if self.is_first:
                    yield cast(T, self._comm.recv(source=sender) if sender else item)
                elif sender == self.rank:
                    self._comm.send(item, 0)


def _portable(error: Exception, rank: int) -> Exception:
    """The error in a form that is sure to pickle, and that holds none of the model."""
    if isinstance(error, SpecError):
        return (LimitError if isinstance(error, LimitError) else SpecError)(*error.problems)
    if isinstance(error, MemoryError):
        return MemoryError()
    if isinstance(error, OSError | OutOfTime):
        return error
    return RuntimeError(f"rank {rank} failed with {error!r}")


def _joint_error(errors: list[Exception | None]) -> Exception:
    """One error for all the ranks. Each mistake in it has the witness of the lowest rank."""
    problems: dict[object, Problem] = {}
    for error in filter(None, errors):
        if not isinstance(error, SpecError) or isinstance(error, LimitError):
            return error
        for problem in error.problems:
            problems.setdefault(problem.identity, problem)
    return SpecError(*list(problems.values())[:MOST_PROBLEMS])
