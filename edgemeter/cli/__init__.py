"""The command line: the only code that prints or exits."""

import gc
import sys
import traceback

from edgemeter.cli.commands import app
from edgemeter.errors import EdgemeterError, UsageError

INTERRUPTED = 130


def main(**internal: object) -> None:
    """Run the command in sys.argv. `internal` gives values to options that have no flag."""
    gc.set_threshold(50_000)  # torch's import and tracing make millions of objects that stay
    try:
        app(prog_name="edgemeter", obj=internal)
    except Exception as error:
        if _follows_ctrl_c(error):
            sys.exit(INTERRUPTED)
        if not isinstance(error, EdgemeterError | OSError | MemoryError):
            raise
        if internal.get("verbose"):
            traceback.print_exception(error)
        sys.stderr.write(f"Error: {_message(error)}\n")
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _follows_ctrl_c(error: BaseException | None) -> bool:
    """Whether an error was raised while a KeyboardInterrupt was being handled.

    Interrupted halfway through one of its late imports, torch fails with some other error.
    """
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "This machine ran out of memory. Use a smaller input or model, or free some."
    if isinstance(error, OSError) and error.strerror:
        return f"Cannot use {error.filename or 'a file'}: {error.strerror}."
    return str(error)
