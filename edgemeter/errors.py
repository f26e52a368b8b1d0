"""The errors that a user can act on. The command line prints them without a traceback."""


class EdgemeterError(Exception):
    """The job failed. The message says what failed, what was found and what to do."""


class UsageError(EdgemeterError):
    """The call itself was wrong: an unknown name, or options that contradict each other."""
