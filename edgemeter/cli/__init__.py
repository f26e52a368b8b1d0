"""The command line: the only code that prints or exits."""

import sys

from edgemeter.cli.commands import app
from edgemeter.errors import EdgemeterError, UsageError


def main() -> None:
    try:
        app(prog_name="edgemeter")
    except (EdgemeterError, OSError) as error:
        sys.stderr.write(f"Error: {error}\n")
        sys.exit(2 if isinstance(error, UsageError) else 1)
