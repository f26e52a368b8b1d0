"""The flags by which a Raspberry Pi's firmware says that it is slowing the board down.

The firmware does so by itself, and the kernel's clocks and cooling devices do not show it.
"""

import subprocess
from pathlib import Path

from .linux import board_model
from .sysfs import matches, text

MODEL = "Raspberry Pi"
# Bits 16 to 19 say the same of any time since boot, and so nothing of this measurement.
UNDER_VOLTAGE, CAPPED, THROTTLED, SOFT_LIMIT = 1, 2, 4, 8


def throttling_flags(top: Path) -> int:
    """The flags that are set right now; 0 on any other board."""
    if not board_model(top).startswith(MODEL):
        return 0
    files = matches(top, "sys/devices/platform/*/*firmware/get_throttled")
    try:
        flags = int(text(files[0]) if files else _ask_firmware(), 16)
    except ValueError:
        flags = 0
    for sensor in matches(top, "sys/class/hwmon/hwmon*"):
        if text(sensor / "name") == "rpi_volt" and text(sensor / "in0_lcrit_alarm") == "1":
            flags |= UNDER_VOLTAGE
    return flags & (UNDER_VOLTAGE | CAPPED | THROTTLED | SOFT_LIMIT)


def _ask_firmware() -> str:
    """The number in vcgencmd's "throttled=0x50005", or "" if it cannot be run."""
    try:
        answer = subprocess.check_output(
            ["vcgencmd", "get_throttled"], stdin=subprocess.DEVNULL, timeout=2
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return answer.decode("ascii", "replace").partition("=")[2]
