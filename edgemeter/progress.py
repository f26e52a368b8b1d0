"""How long steps tell their caller what they are doing."""


class Progress:
    """Receives news of a running job. This one drops it; the command line's shows it."""

    def step(self, label: str, done: int = 0, total: int = 0) -> None:
        """Say what is happening now. `total` is 0 when the step's length is unknown."""

    def note(self, message: str) -> None:
        """Say something that should stay on the screen, such as an assumption made."""

    def warn(self, message: str) -> None:
        """Say that a result is worse than the user may expect."""


SILENT = Progress()
