"""Running long work on its own thread, so that Ctrl-C and the progress line never wait for it."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from mdpkit.base.clock import Clock
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.solvers.monitor import Progress

if TYPE_CHECKING:
    from rich.status import Status

T = TypeVar("T")

_QUIET_SECONDS = 0.7
"""Work that ends within this time shows no progress."""
_TICK_SECONDS = 0.1
_BOUND_SECONDS = 1.0
"""The bound that is shown costs a backup, so it is brought up to date only this often."""


class Activity:
    """A line of text on what the work is doing. The work sets it, and the main thread shows it."""

    def __init__(self) -> None:
        self.text = "compiling"

    def show(self, text: str) -> None:
        """Say what the work is doing now."""
        self.text = text

    def watch(self, name: str) -> dict[str, Any]:
        """Begin a solve. Return the keywords that show its progress, if there is a terminal."""

        def update(progress: Progress) -> None:
            bound = f"error bound {progress.error_bound:.1e}"
            self.text = f"{name}: iteration {progress.iteration:,}, {bound}"

        self.text = name
        if not sys.stderr.isatty():
            return {}
        return {"progress": update, "progress_interval": _BOUND_SECONDS}

    def share(self, name: str) -> Callable[[float], None]:
        """Begin a stage of known length. Return a callback that takes the share done, 0 to 1."""

        def update(done: float) -> None:
            self.text = f"{name}: {done:.0%}"

        self.text = name
        return update


def run_with_progress(
    work: Callable[[Activity], T], time_limit: float | None = None, comm: Communicator = ALONE
) -> T:
    """Run `work` on another thread, and return its result or raise its error.

    Python handles signals on the main thread, and only between bytecodes. That thread therefore
    just waits here, and shows the activity if standard error is a terminal.

    Raises:
        OutOfTime: If the work is still loading after `time_limit` seconds. It is left running.
            The ranks of a distributed `comm` are not: each stops when it next looks at the clock.
    """
    activity = Activity()
    clock = Clock(time_limit, activity.show)
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            with clock.running():
                results.append(work(activity))
        except BaseException as error:
            errors.append(error)

    # The context carries the guard that keeps outputs from overwriting inputs.
    worker = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    worker.start()
    with ExitStack() as on_exit:
        status = None
        while worker.is_alive():
            if not comm.is_distributed:
                clock.check_loading()
            seconds = time.monotonic() - clock.started
            if seconds >= _QUIET_SECONDS and sys.stderr.isatty():
                status = status or on_exit.enter_context(_spinner(activity.text))
                status.update(f"{activity.text} ({seconds:.0f} s)")
            worker.join(_TICK_SECONDS)
    if errors:
        raise errors[0]
    return results[0]


def _spinner(text: str) -> "Status":
    from rich.console import Console

    return Console(stderr=True).status(text)
