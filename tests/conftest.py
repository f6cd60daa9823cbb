import gc
import os

import pytest
from commands import run_command, run_fresh
from hypothesis import settings

from mdpkit import Tuning

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")

# Without bytecode, each process that a test starts would spend half a second compiling mdpkit.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_modifyitems(items):
    """Begin with the docs. Some pages take so long that, at the end, other workers would idle."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


def pytest_collection_finish():
    """Spare the garbage collector the libraries and the tests, which last for the whole run."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def run(tmp_path, request):
    """Run the command as a user would, in an empty folder."""
    # These files test how the process starts, and a copy of mdpkit that it finds in its folder.
    needs_own_start = request.path.name in ("test_process.py", "test_contributing.py")
    start = run_fresh if needs_own_start else run_command

    def run(*arguments, **options):
        done = start(list(map(str, arguments)), tmp_path, **options)
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def always_compiled():
    """A tuning that sends even the smallest model through the compiled kernels."""
    pytest.importorskip("numba")
    return Tuning(compiled_from=0)
