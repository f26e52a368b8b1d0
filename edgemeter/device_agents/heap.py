"""Tells glibc's allocator when to hand memory back. Under another C library, nothing changes."""

import ctypes
from functools import lru_cache

from .linux import glibc_version

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h


@lru_cache(maxsize=None)
def hold_heap_steady() -> None:
    """From now on, keep freed memory in the process.

    A runtime that allocates in each inference would otherwise fault its pages in again each time,
    or not, by the luck of what the process allocated before.
    """
    if glibc_version():
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def release_freed_memory() -> None:
    """Hand freed memory back, so that what takes it next counts as new."""
    if glibc_version():
        ctypes.CDLL(None).malloc_trim(0)
