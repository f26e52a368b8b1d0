"""What the operating system says about the board and about this process."""

import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Dict, List, Optional

from .cores import core_fields
from .sysfs import system_root, text

# Arm's "CPU part" numbers: 64-bit Arm kernels give no useful model name.
ARM_CORES = {
    "0xd03": "Cortex-A53",
    "0xd04": "Cortex-A35",
    "0xd05": "Cortex-A55",
    "0xd07": "Cortex-A57",
    "0xd08": "Cortex-A72",
    "0xd09": "Cortex-A73",
    "0xd0b": "Cortex-A76",
    "0xd42": "Cortex-A78AE",
}


def cpu_name(cpuinfo: str, core: Optional[int]) -> str:
    """The name of `core` in the text of /proc/cpuinfo, or "" if it gives none."""
    fields = core_fields(cpuinfo, core)
    return ARM_CORES.get(fields.get("CPU part", ""), fields.get("model name", ""))


def board_model(top: Path) -> str:
    """The board's own name for itself, such as "Raspberry Pi 5 Model B Rev 1.0", or ""."""
    return text(top / "sys/firmware/devicetree/base/model")


def board_kind(model: str, cpu: str) -> str:
    """What boards of one kind share: their model without its revision, or else their CPU."""
    return re.sub(r" Rev [0-9.]+$", "", model) or cpu


def power_mode(top: Path) -> str:
    """The name of a Jetson's power mode, or its number if nothing names it, or else ""."""
    status = re.search(r"pmode:(\d+)", text(top / "var/lib/nvpmodel/status"))
    if not status:
        return ""
    number = int(status.group(1))
    entry = rf"^\s*<\s*POWER_MODEL\s+ID={number}\s+NAME=([^\s>]+)"
    name = re.search(entry, text(top / "etc/nvpmodel.conf"), re.MULTILINE)
    return name.group(1) if name else f"mode {number}"


def system_facts(cores: List[int]) -> Dict[str, object]:
    core = cores[0] if cores else None
    top = system_root()
    return {
        "cpu": cpu_name(text(Path("/proc/cpuinfo")), core) or platform.processor() or _machine(),
        "machine": _machine(),
        "board": board_model(top),
        "power_mode": power_mode(top),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        "pinned_core": core,
        "cores": cores,
        "glibc": glibc_version(),
        "steady_heap": bool(glibc_version()),
    }


def _machine() -> str:
    """This Python's instruction set. The 32-bit Raspberry Pi OS runs on a 64-bit kernel."""
    kernel = platform.machine()
    return "armv7l" if kernel in ("aarch64", "armv8l") and sys.maxsize < 2**32 else kernel


def glibc_version() -> str:
    """The version of glibc, or "" under another C library."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    except (ValueError, OSError):
        return ""


def restart_peak_mb() -> Optional[float]:
    """Bring the peak of resident memory down to the present amount, and return that."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        return peak_mb()
    return None


def peak_mb() -> Optional[float]:
    """This process's peak resident memory in MB, since it started or since `restart_peak_mb`."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", text(Path("/proc/self/status")))
    return int(peak.group(1)) * 1024 / 1e6 if peak else None


def queued_seconds() -> Optional[float]:
    """How long the main thread has been ready to run while something else had its core."""
    counters = text(Path("/proc/self/schedstat")).split()
    return int(counters[1]) / 1e9 if counters else None
