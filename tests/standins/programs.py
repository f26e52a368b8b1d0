"""Finds and runs the programs that setup.sh installs."""

import subprocess
from pathlib import Path

import pytest

STANDINS = Path(__file__).resolve().parents[2] / ".standins"


def standin_program(standin, name):
    path = STANDINS / standin / "bin" / name
    if not path.exists():
        pytest.skip(
            f"The {standin} stand-in is not installed. Put micromamba or conda on PATH and run "
            "tests/standins/setup.sh (`make test` does)."
        )
    return path


def infer_command(python, version, script, *arguments):
    """The command that runs a bundle's infer.py under a board's Python, with its old Pillow."""
    start = "import runpy, sys; sys.path.append(sys.argv[1]); del sys.argv[:2]; "
    start += "runpy.run_path(sys.argv[0], run_name='__main__')"
    return [python, "-c", start, STANDINS / "pillow" / version, script, *arguments]


def infer(*words):
    """The lines that such a command prints."""
    ended = subprocess.run(infer_command(*words), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.splitlines()
