"""A copy of ncnn that takes the same instructions, and is emulated about ten times as fast.

Each multiply-add of floats, which qemu computes in software, becomes one of integers. Its outputs
are wrong, so it serves for networks whose weights are zeros anyway.
"""

import shlex
import shutil
import struct

import numpy as np

from edgemeter.device_agents.wheels import PACKAGES_VARIABLE
from edgemeter.devices.emulation.installing import home, package_folder
from edgemeter.devices.emulation.launching import python_of
from edgemeter.files import made_once

# Masks and values of FMLA and FMLS: on vectors, on vectors of float16, and by element.
FLOAT_FORMS = [(0xBF20FC00, 0x0E20CC00), (0xBF60FC00, 0x0E400C00), (0xBF00B400, 0x0F001000)]
INTEGER_FORM = 0x4EA09400  # MLA v0.4s, v0.4s, v0.4s
EVERY_REGISTER = 0x10021  # times a register's number, it fills all three places
EXECUTABLE = 4  # of a section's flags


def python_without_arithmetic(board):
    """A program that is the board's Python, with that copy of ncnn."""

    def copy(folder):
        shutil.copytree(original, folder)
        (library,) = folder.glob("ncnn/ncnn*.so")
        library.write_bytes(_patched(bytearray(library.read_bytes())))

    python = python_of(board, [])
    original = package_folder(board.system, board.runtimes["ncnn"])
    site = made_once(home() / f"ncnn-without-arithmetic-{board.system.python}", copy)
    command = ["env", f"{PACKAGES_VARIABLE}={site}", str(python)]
    launcher = site / python.parent.name
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o755)
    return launcher


def _patched(elf):
    table, entry_size, entries = struct.unpack_from("<40xQ10xHH", elf)
    for entry in range(entries):
        flags, offset, size = struct.unpack_from("<8xQ8xQQ", elf, table + entry * entry_size)
        if flags & EXECUTABLE:
            code = np.frombuffer(elf, "<u4", size // 4, offset)
            found = np.any([code & mask == value for mask, value in FLOAT_FORMS], axis=0)
            code[found] = INTEGER_FORM | (code[found] & 31) * EVERY_REGISTER
    return elf
