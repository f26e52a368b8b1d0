"""A lock that allows one measurement at a time on a board, whoever starts it.

The lock ends with its process.
"""

import fcntl
import os
import signal
import time
from contextlib import suppress
from typing import Optional

# Not in the cache or $TMPDIR, which differ from one account to the next.
DEFAULT_PATH = "/tmp/edgemeter.lock"


def claim_board(user: str, predecessor: Optional[int]) -> Optional[str]:
    """Take the board until this process ends, or return who has it.

    `predecessor` is the process id of this host's last agent, which a dead link may have left.
    """
    lock = _open(os.environ.get("EDGEMETER_LOCK") or DEFAULT_PATH)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pid, _, holder = os.read(lock, 200).decode(errors="replace").partition(" ")
        os.close(lock)
        if predecessor and pid == str(predecessor) and holder.startswith(user + " "):
            with suppress(OSError):
                os.kill(predecessor, signal.SIGKILL)
        return holder or "another user"
    os.ftruncate(lock, 0)
    os.write(lock, f"{os.getpid()} {user} since {time.strftime('%H:%M %Z')}".encode())
    return None


def _open(path: str) -> int:
    try:
        lock = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    except FileExistsError:  # Linux refuses O_CREAT on another account's file in /tmp
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    os.fchmod(lock, 0o666)
    return lock
