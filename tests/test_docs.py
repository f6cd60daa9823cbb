"""The examples in the README and in docs/ run, and print what the pages show."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from commands import run_command

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"(?:#|//) (\w+\.\w+)\n")
ROUNDING = re.compile(r"(?<=error at most )\S+|\d(\.\d+)?e-1[0-9]\b|(?<=\.\d{11})\d+")


def printed(command, folder):
    words = shlex.split(command)
    assert words[0] == "mdpkit"
    return run_command(words[1:], folder)


def comparable(text):
    """Bounds at the level of rounding differ between platforms."""
    return ROUNDING.sub("", text).split()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)
def test_a_page(page, tmp_path):
    text, program = page.read_text(encoding="utf-8"), ""
    (tmp_path / "images").mkdir()
    for language, body in BLOCK.findall(text):
        if named := FILE.match(body):
            (tmp_path / named[1]).write_text(body, encoding="utf-8")
        elif language == "python":
            program += body
        elif language == "sh":
            for command in body.splitlines():
                done = printed(command, tmp_path)
                assert done.returncode == 0, done.stderr
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.MULTILINE):
                done = printed(command, tmp_path)
                assert comparable(done.stdout + done.stderr) == comparable(shown)
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, timeout=200).returncode == 0
    )
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", BLOCK.sub("", text)):
        assert target.startswith("https://") or (page.parent / target).exists()
