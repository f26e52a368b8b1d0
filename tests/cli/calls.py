import sys
from dataclasses import dataclass

import pytest

from edgemeter.cli import main
from tests.quick import SAMPLING


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


def call(capsys, *arguments, **internal):
    """Run the command line in this process. An error that escapes it fails the test."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit:
        patch.setattr(sys, "argv", ["edgemeter", *map(str, arguments)])
        main(**{"sampling": SAMPLING} | internal)
    return Outcome(exit.value.code, *capsys.readouterr())
