"""The errors that a user can act on. The command line prints them without a traceback."""

import textwrap

_MAX_QUOTED = 240  # characters


class EdgemeterError(Exception):
    """The job failed. The message says what failed, what was found and what to do."""


class UsageError(EdgemeterError):
    """The call itself was wrong: an unknown name, or options that contradict each other."""


class DeviceFault(EdgemeterError):
    """A request failed on the device. The agent may have gone with it: see `Agent.lost`."""


def first_line(error: BaseException | str) -> str:
    """The start of another library's error, as a sentence to quote in one of ours."""
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return textwrap.shorten(line, _MAX_QUOTED, placeholder=" [...]").rstrip(".") + "."
