"""Running a command of edgemeter's in two processes, as torchrun does on several GPUs."""

import os
import subprocess
import sys


def in_two_processes(*words):
    """What the command prints."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--standalone", "--local-addr", "127.0.0.1"]
    return subprocess.check_output(
        [*torchrun, *local, "-m", "edgemeter", *words],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        text=True,
    )
