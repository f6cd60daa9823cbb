"""The `mdpkit` command: options in, one library call, result out.

This file is the entry point, and deals with how the process ends. It imports next to nothing, so
that Ctrl-C is already handled while the libraries load. `app` lists the commands.
"""

import errno
import gc
import os
import signal
import sys
from collections.abc import Callable
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import NoReturn

from mdpkit.cli.streams import discard, prepare_streams, say_lines

# The exit statuses. As in a shell, a process that a signal ends has 128 plus the signal's number.
_INTERNAL_FAULT = 1
BAD_INPUT = 2
NOT_CONVERGED = 3
_BY_SIGNAL = 128
INTERRUPTED = 130
_CLOSED_PIPE = 141

DISTRIBUTED = "--distributed"

_OBJECTS_PER_COLLECTION = 100_000
_NEED_ORDERLY_EXIT = {"loky", "distributed", "matplotlib", "mpi4py"}
"""The libraries that have something to tidy up when Python exits."""


class _Terminated(BaseException):
    """A signal has asked the process to end."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def main() -> None:
    """Run the command, and turn every way of failing into a message and an exit status."""
    try:
        prepare_streams()
        _catch_termination()
        if DISTRIBUTED in sys.argv:  # Otherwise every rank starts a thread for each core.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        _run(_load_app())
    except KeyboardInterrupt:
        _abandon("Interrupted.", INTERRUPTED)
    except _Terminated as termination:
        _abandon("Terminated.", _BY_SIGNAL + termination.signal_number)
    except MemoryError:
        _fail("There is not enough memory for this model.", BAD_INPUT)
    except OSError as error:
        if _is_closed_pipe(error):
            os._exit(_CLOSED_PIPE)
        discard(sys.stdout.fileno())
        name = error.filename or "standard output"
        _fail(f"cannot use {name}: {error.strerror or error}", BAD_INPUT)
    except Exception as error:
        if os.environ.get("MDPKIT_DEBUG"):
            raise
        message = f"This is a fault in mdpkit: {error!r}. Set MDPKIT_DEBUG=1 for the details."
        _fail(message, _INTERNAL_FAULT)


def _load_app() -> Callable[[], object]:
    """Import what the command on the command line needs, and return the app that runs it."""
    # Imports make many objects and no garbage, which the collector would look at again and again.
    gc.disable()
    _put_off_unused_imports()
    from mdpkit.cli.app import app_for

    app = app_for(sys.argv[1] if len(sys.argv) > 1 else "")
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
    return app


def _put_off_unused_imports() -> None:
    """Have some parts of numpy load only if they are used.

    scipy asks for every name in numpy, which would import them all and take a tenth of a second.
    """
    import numpy as np

    for name in ("f2py", "testing", "polynomial"):
        spec = None if name in vars(np) else find_spec(f"numpy.{name}")
        if spec is not None and spec.loader is not None:
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)


def _run(app: Callable[[], object]) -> None:
    """Run the app, and report the library's own errors. Typer always ends with `SystemExit`."""
    from mdpkit.base.clock import OutOfTime
    from mdpkit.base.errors import SpecError
    from mdpkit.base.guard import guarding_inputs
    from mdpkit.cli.launcher import join_job
    from mdpkit.solvers.solution import ConvergenceError

    try:
        comm = join_job(sys.argv[1:])
        with guarding_inputs():
            app()
    except SpecError as error:
        _fail(str(error), BAD_INPUT)
    except ConvergenceError as error:
        _fail(f"Stopped: {error}.", NOT_CONVERGED)
    except OutOfTime as error:
        # Ranks have stopped their work together, and must leave MPI in order.
        end = _fail if comm.is_distributed else _abandon
        end(f"Stopped: {error}, so there is no result.", NOT_CONVERGED)
    except SystemExit as ending:
        # Typer turns Ctrl-C and a closed pipe into exits of its own, but `main` handles both.
        if ending.code == INTERRUPTED:
            raise KeyboardInterrupt from None
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        if not ending.code and _NEED_ORDERLY_EXIT.isdisjoint(sys.modules):
            # All is written, and taking the libraries apart would cost up to a tenth of a second.
            os._exit(0)
        raise


def _catch_termination() -> None:
    """Treat a request to end like Ctrl-C, unless it is ignored, as under nohup."""

    def terminate(signal_number: int, _frame: object) -> NoReturn:
        raise _Terminated(signal_number)

    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if signal_number is not None and signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, terminate)


def _is_closed_pipe(error: OSError) -> bool:
    """Whether the reader of our output has gone. Windows reports that as an invalid argument."""
    return error.errno == errno.EPIPE or (error.errno == errno.EINVAL and sys.platform == "win32")


_CLEAN_UPS = [("mdpkit.sweeps.processes", "stop_workers"), ("mdpkit.base.output", "remove_drafts")]


def _abandon(message: str, status: int) -> NoReturn:
    """End at once, leaving no worker and no half-written file behind."""
    say_lines(message)
    # A module that was never imported, or is only half imported, has nothing to clean up.
    for module, name in _CLEAN_UPS:
        clean_up = getattr(sys.modules.get(module), name, None)
        if clean_up is not None:
            clean_up()
    # The work may be deep in compiled code on its own thread, and could trip up an orderly exit.
    os._exit(status)


def _fail(message: str, status: int) -> NoReturn:
    say_lines(message)
    sys.exit(status)
