"""The demo and the tests of this checkout, beside those of an earlier release.

    git worktree add ../release-1 a458e89
    python benchmarks/against_release.py ../release-1 [demo] [test] [test-quick]

Both run in this Python. `test-quick` is set against the release's whole suite.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from interleaved import print_header, print_row

HERE = Path(__file__).resolve().parents[1]
TEST = ("pytest", "-n", "2")
JOBS = {"demo": ("edgemeter", "demo"), "test": TEST, "test-quick": (*TEST, "-m", "not slow")}


@cache
def seconds(checkout, job):
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"PYTHONPATH": str(checkout), "EDGEMETER_REAL_DATA": f"{scratch}/none"}
        settings |= {} if job == "demo" else {"OMP_NUM_THREADS": "1"}
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", *JOBS[job]],
            cwd=scratch if job == "demo" else checkout,
            env=os.environ | settings,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - start


def main(release, *jobs):
    print_header("Job", "Release [s]", "Now [s]", "Ratio")
    for job in jobs or JOBS:
        old = seconds(Path(release).resolve(), job.removesuffix("-quick"))
        print_row(job, old, seconds(HERE, job), seconds(HERE, job) / old)


if __name__ == "__main__":
    main(*sys.argv[1:])
