"""One time limit for loading a model and solving it, and word of how the loading is going.

A command, or a point of a sweep, runs under a `Clock`. Code that loads calls `checkpoint` now and
then, which does nothing if no clock is running. A solve is given the `seconds_left`, and stops by
itself, since it has a result to hand back.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LEAST_LOADING_SECONDS = 0.4
"""Loading may always take this long, so that a small model has a result under any limit."""


class OutOfTime(Exception):
    """The time limit was reached during loading, so there is no result."""


class Clock:
    """A limit in seconds from now, if there is one, and who is told what is being loaded."""

    def __init__(self, limit: float | None, show: Callable[[str], None] | None = None) -> None:
        self.limit = limit
        self.show = show
        self.started = time.monotonic()
        self.is_loading = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Put the work in this block under this clock, in place of any other."""
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)

    @property
    def seconds_left(self) -> float | None:
        """What remains of the limit, as `time_limit=` takes it."""
        if self.limit is None:
            return None
        return max(0.0, self.started + self.limit - time.monotonic())

    def check_loading(self) -> None:
        """Raise `OutOfTime` if loading is still going on, and the time is up."""
        if self.limit is None or not self.is_loading:
            return
        if time.monotonic() - self.started >= max(self.limit, _LEAST_LOADING_SECONDS):
            raise OutOfTime(f"the time limit of {self.limit:g} s was reached while loading")


_running: ContextVar[Clock | None] = ContextVar("running_clock", default=None)


@contextmanager
def loading(doing: str) -> Iterator[None]:
    """Mark work that is given up when the time runs out. `doing` names it, as in "compiling"."""
    clock = _running.get() or Clock(None)
    was_loading = clock.is_loading
    clock.is_loading = True
    try:
        checkpoint(doing)
        yield
    finally:
        clock.is_loading = was_loading


def checkpoint(doing: str | None = None) -> None:
    """Within `loading`, say what is being done, and raise `OutOfTime` if the time is up."""
    clock = _running.get()
    if clock is None or not clock.is_loading:
        return
    if doing is not None and clock.show is not None:
        clock.show(doing)
    clock.check_loading()


def seconds_left() -> float | None:
    """What remains of the running clock's limit, or None if there is no limit."""
    clock = _running.get()
    return None if clock is None else clock.seconds_left


def whole_limit(seconds: float | None) -> float | None:
    """The limit as the user gave it, for the message of a solve that had only these seconds."""
    clock = _running.get()
    return seconds if clock is None or clock.limit is None else clock.limit
