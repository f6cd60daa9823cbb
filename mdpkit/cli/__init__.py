"""The `mdpkit` command: options in, one library call, result out."""

import gc
import os
import sys

BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130
_CLOSED_PIPE = 141
_OBJECTS_PER_COLLECTION = 100_000
_TIDY_UP_AT_EXIT = {"loky", "distributed", "matplotlib"}


def main() -> None:
    """Run the command, and turn every way of failing into a message and an exit status."""
    try:
        # Imports make many objects and no garbage, and the collector would look at them again and again.
        gc.disable()
        from mdpkit.cli.app import app_for
        from mdpkit.errors import ConvergenceError, SpecError

        app = app_for("".join(sys.argv[1:2]))
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        try:
            app()
        except SpecError as error:
            _fail(str(error), BAD_INPUT)
        except ConvergenceError as error:
            _fail(f"Stopped: {error}.", NOT_CONVERGED)
        except SystemExit as done:
            if done.code == INTERRUPTED:
                raise KeyboardInterrupt from None
            if not done.code and not _TIDY_UP_AT_EXIT & sys.modules.keys():
                # Everything is written, and taking the libraries apart would cost up to a tenth of a second.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)
            raise
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        for child in sys.modules["multiprocessing"].active_children() if "multiprocessing" in sys.modules else ():
            child.terminate()
        # The work may be deep in compiled code on its own thread, which an orderly exit could trip over.
        os._exit(INTERRUPTED)
    except BrokenPipeError:
        os._exit(_CLOSED_PIPE)
    except MemoryError:
        _fail("There is not enough memory for this model.", BAD_INPUT)
    except Exception as error:
        if os.environ.get("MDPKIT_DEBUG"):
            raise
        _fail(f"This is a fault in mdpkit: {error!r}. Set MDPKIT_DEBUG=1 for the details.", 1)


def _fail(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
