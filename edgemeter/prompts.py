"""Asks the user for passwords and about new host keys. Secrets stay in this process's memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock

ATTEMPTS = 3


class Prompter:
    """The interface for asking the user a question.

    This base class gives no answers; the command line's subclass asks on the terminal.
    """

    def secret(self, question: str) -> str | None:
        """A password or passphrase, or None if the user gives none."""
        return None

    def trusts(self, device: str, fingerprint: str) -> bool:
        """Whether a host key that was never seen before is really the device's."""
        return False


# One for the process, as its terminal is: boards connect and reconnect from several threads.
_prompters = [Prompter()]
_accepted: dict[str, str] = {}
_one_at_a_time = RLock()


@contextmanager
def prompting(prompter: Prompter) -> Iterator[None]:
    """Send this process's questions to `prompter` until the block ends."""
    _prompters.append(prompter)
    try:
        yield
    finally:
        _prompters.remove(prompter)


def user_trusts(device: str, fingerprint: str) -> bool:
    """Ask the user whether to trust a device's new host key."""
    with _one_at_a_time:
        return _prompters[-1].trusts(device, fingerprint)


def try_secrets(question: str, works: Callable[[str], bool]) -> bool:
    """Find a password or passphrase that `works` accepts, and return whether one was found.

    The answer that worked before is tried first. Then the user is asked, up to ATTEMPTS times.
    """
    remembered = _accepted.get(question)
    if remembered is not None and works(remembered):
        return True
    with _one_at_a_time:
        if _accepted.get(question) != remembered and works(_accepted[question]):
            return True  # another thread has just asked
        for _ in range(ATTEMPTS):
            if not (answer := _prompters[-1].secret(question)):
                break
            if works(answer):
                _accepted[question] = answer
                return True
    return False
