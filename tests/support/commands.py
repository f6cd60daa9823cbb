"""Running the command in a process of its own.

Most of a short command's time goes on imports. So where nothing depends on how the process starts,
it is forked from one that has made them.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_SECONDS = 120
_PRELOADED = [
    "mdpkit.api",
    "typer",
    "scipy.sparse.linalg",
    "scipy.special",
    "numba",
    "matplotlib.figure",
    "matplotlib.backends.backend_agg",
]


def _environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}


_FIRST_ENVIRONMENT = _environment()


def run_fresh(arguments, folder, **options):
    """Start Python afresh, as a user does. The options are those of `subprocess.run`."""
    command = [sys.executable, "-m", "mdpkit", *arguments]
    return subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", timeout=_SECONDS, **options
    )


def run_command(arguments, folder, **options):
    """Give the same result as `run_fresh`, sooner if that is possible."""
    needs_own_start = "sweep" in arguments or any(word.startswith("/dev/") for word in arguments)
    is_usual = not options and _environment() == _FIRST_ENVIRONMENT and sys.platform == "linux"
    if needs_own_start or not is_usual:
        return run_fresh(arguments, folder, **options)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        process = context.Process(target=_be_the_command, args=(arguments, folder, outputs))
        process.start()
        process.join(_SECONDS)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, _SECONDS)
        texts = [path.read_text(encoding="utf-8") for path in outputs]
    return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _be_the_command(arguments, folder, outputs):
    from mdpkit.cli import main

    for number, (name, path) in enumerate(zip(("stdout", "stderr"), outputs, strict=True), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
        setattr(sys, name, os.fdopen(number, "w", encoding="utf-8", closefd=False))
    os.chdir(folder)
    sys.argv = ["mdpkit", *arguments]
    main()
