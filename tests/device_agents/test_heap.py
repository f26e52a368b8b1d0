"""A steady heap spares a runtime that allocates in every inference its page faults."""

import subprocess
import sys

FAULTS = """
import ctypes, resource
from edgemeter.device_agents.heap import hold_heap_steady

ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages, which would hide the faults

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * (40 << 20)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print([faults(), faults()][1])
hold_heap_steady()
print([faults(), faults()][1])
"""


def test_freed_memory_is_not_faulted_in_again():
    usual, steady = map(int, subprocess.check_output([sys.executable, "-c", FAULTS]).split())
    assert steady < 10 < 500 < usual
