"""What the operating system says about the board, and pinning to one of its cores."""

import os
import platform
from pathlib import Path
from typing import Dict, Optional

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


def pin_to_one_core() -> Optional[int]:
    """Pin this process and its future threads. Returns the core, or None if that cannot be."""
    try:
        # The last one: core 0 serves most interrupts, and big cores usually follow little ones.
        core = max(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {core})
    except (AttributeError, OSError):
        return None
    return core


def cpu_name(cpuinfo: str, core: Optional[int]) -> str:
    """The name of `core` in the text of /proc/cpuinfo, or "" if it gives none."""
    fields: Dict[str, str] = {}
    for paragraph in cpuinfo.split("\n\n"):
        pairs = (line.partition(":") for line in paragraph.splitlines())
        fields.update((key.strip(), value.strip()) for key, _, value in pairs)
        if fields.get("processor") == str(core):
            break
    return ARM_CORES.get(fields.get("CPU part", ""), fields.get("model name", ""))


def system_facts(core: Optional[int]) -> Dict[str, object]:
    cpuinfo = Path("/proc/cpuinfo")
    name = cpu_name(cpuinfo.read_text(), core) if cpuinfo.exists() else ""
    return {
        "cpu": name or platform.processor() or platform.machine(),
        "machine": platform.machine(),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        "pinned_core": core,
        "glibc": _glibc(),
    }


def _glibc() -> str:
    """The version of glibc, or "" under another C library."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    except (ValueError, OSError):
        return ""
