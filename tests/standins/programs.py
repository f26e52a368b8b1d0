"""Finds the programs that setup.sh installs."""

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
