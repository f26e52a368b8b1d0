"""The agent's entry point, which sets its cores, threads and a clean stdout before numpy loads.

Its one argument is the number of threads.
"""

import gc
import os
import platform
import sys
from pathlib import Path

from .watchdog import Watchdog
from .wheels import PACKAGES_VARIABLE

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def main() -> None:
    threads = int(sys.argv[1]) if sys.argv[1:] else 1
    if PACKAGES_VARIABLE in os.environ:
        sys.path.insert(1, os.environ[PACKAGES_VARIABLE])
    os.environ.update(dict.fromkeys(THREAD_LIMITS, str(threads)))
    if platform.machine() == "aarch64":
        # Without it numpy 1.19.5 dies on a Jetson with "Illegal instruction".
        os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")
    watchdog = Watchdog()
    gc.set_threshold(50_000)  # a runtime's import makes many objects that stay
    # Whatever a runtime prints goes to stderr, and so cannot land inside a reply.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    from .cores import pin
    from .counters import is_emulated

    cores = [] if is_emulated() else pin(threads)  # emulators may run side by side

    from ..runtimes.base import Runner
    from .cache import FileCache
    from .server import Server

    Runner.threads = threads
    cache = FileCache(Path(sys.argv[0]).parent / "files")
    Server(cache, cores, watchdog).serve(sys.stdin.buffer, replies)
    if hasattr(gc, "freeze"):  # from Python 3.7 on. The last collection would take up to a second
        gc.freeze()
