import pytest
from commands import run_command, run_fresh
from hypothesis import settings

from mdpkit import Tuning

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture
def run(tmp_path, request):
    """Run the command as a user would, in an empty folder."""
    start = run_fresh if request.path.name == "test_process.py" else run_command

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
