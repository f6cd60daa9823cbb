"""Running the command in a process of its own.

Most of a short command's time goes on imports. So where nothing depends on how the process starts,
it is forked from one that has made them.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import mdpkit

_SECONDS = 120
_LIBRARIES = [
    "scipy.sparse.linalg",
    "scipy.special",
    "numba",
    "matplotlib.figure",
    "matplotlib.backends.backend_agg",
]


@cache
def _forking():
    """A context whose processes begin with all of mdpkit imported."""
    package = Path(mdpkit.__file__).parent
    paths = [path for path in sorted(package.rglob("*.py")) if not path.stem.startswith("__")]
    modules = [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*modules, *_LIBRARIES])
    return context


def run_fresh(arguments, folder, **options):
    """Start Python afresh, as a user does. The options are those of `subprocess.run`."""
    command = [sys.executable, "-m", "mdpkit", *arguments]
    return subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", timeout=_SECONDS, **options
    )


def run_command(arguments, folder, **options):
    """Give the same result as `run_fresh`, sooner if that is possible.

    A variable that is read during the imports must be passed in `env`, which starts afresh.
    """
    needs_own_start = "sweep" in arguments or any(word.startswith("/dev/") for word in arguments)
    if needs_own_start or options or sys.platform != "linux":
        return run_fresh(arguments, folder, **options)
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        process = _forking().Process(
            target=_be_the_command, args=(arguments, folder, dict(os.environ), outputs)
        )
        process.start()
        process.join(_SECONDS)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, _SECONDS)
        texts = [path.read_text(encoding="utf-8") for path in outputs]
    return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _be_the_command(arguments, folder, environment, outputs):
    from mdpkit.cli import main

    os.environ.clear()
    os.environ.update(environment)
    for number, (name, path) in enumerate(zip(("stdout", "stderr"), outputs, strict=True), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
        setattr(sys, name, os.fdopen(number, "w", encoding="utf-8", closefd=False))
    os.chdir(folder)
    sys.argv = ["mdpkit", *arguments]
    main()
