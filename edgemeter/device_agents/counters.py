"""Reads the counters of the emulator that the agent runs in, on an emulated board."""

import ctypes
import gc
import os
from typing import Callable, Dict

EMULATED_VARIABLE = "EDGEMETER_EMULATED"
# System calls that counter.c answers, and its counters in their order.
START, STOP = 0x7E57, 0x7E58
COUNTERS = ("instructions", "multiply_adds", "misses", "write_misses", "stalls")


def is_emulated() -> bool:
    return EMULATED_VARIABLE in os.environ


def count(action: Callable[[], object]) -> Dict[str, int]:
    """The work that a call takes. Meanwhile, clocks show one nanosecond for each instruction."""
    system_call, work = ctypes.CDLL(None).syscall, (ctypes.c_uint64 * len(COUNTERS))()
    gc.disable()  # a collection would add instructions that do not repeat
    system_call(START)
    try:
        action()
    finally:
        system_call(STOP, work)
        gc.enable()
    return dict(zip(COUNTERS, work))
