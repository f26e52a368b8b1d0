"""Makes the program that starts a board's Python under qemu, and the files that it sees there."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from edgemeter.boards.emulated import EmulatedBoard
from edgemeter.device_agents.counters import EMULATED_VARIABLE
from edgemeter.devices.emulation import installing
from edgemeter.files import made_once
from edgemeter.fingerprints import fingerprint
from edgemeter.progress import SILENT, Progress

_CPUS = "sys/devices/system/cpu"
# Where ncnn recognises an A53, it splits each load in three and pads with no-ops, which issue
# beside the arithmetic for free. That nearly doubles the count of some kernels and of no others,
# and so predicts times worse. Without its part number, the core gets the same kernels unsplit.
_CPU_OPTIONS = {"cortex-a53": "cortex-a53,midr=0x410fd000"}


def python_of(
    board: EmulatedBoard, packages: Sequence[str] | None = None, progress: Progress = SILENT
) -> Path:
    """A program that is the board's Python, with numpy, Pillow and `packages` or else its runtimes.

    Whatever the cache lacks for it is downloaded first.
    """
    installing.require_able_host()
    system = board.system
    wanted = [
        f"numpy=={system.numpy}",
        f"pillow=={system.pillow}",
        *(board.runtimes.values() if packages is None else packages),
    ]
    steps: list[Callable[[], Path]] = [
        installing.counter,
        installing.emulator,
        partial(installing.system_folder, system),
        *(partial(installing.package_folder, system, package) for package in wanted),
    ]
    paths = []
    for done, step in enumerate(steps):
        progress.step(f"Setting up the emulated {board.name}", done, len(steps))
        paths.append(step())
    counter, emulator, prefix, *sites = paths
    variables = {
        EMULATED_VARIABLE: board.name,
        "PYTHONHOME": prefix,
        "PYTHONPATH": os.pathsep.join(map(str, sites)),
        "PYTHONNOUSERSITE": 1,
        "PYTHONHASHSEED": 0,  # so that Python's own instructions repeat
        "PYTHONDONTWRITEBYTECODE": "",  # emulated, compiling takes many seconds
        "OPENBLAS_CORETYPE": "ARMV8",
        "OPENBLAS_NUM_THREADS": 1,
    }
    plugin = f"{str(counter).replace(',', ',,')},kib={board.core.last_level_kib}"
    command = ["env", "-u", "LD_PRELOAD", *(f"{name}={value}" for name, value in variables.items())]
    command += [
        str(emulator),
        "-cpu",
        _CPU_OPTIONS.get(board.core.name, board.core.name),
        "-plugin",
        plugin,
    ]
    # Python believes that it is the launcher, so the programs that it starts are emulated too.
    script = f'#!/bin/sh\nexec {shlex.join(command)} -L "${{0%/*}}" -0 "$0" '
    script += f'{shlex.quote(str(prefix / "bin" / "python3"))} "$@"\n'
    texts = _system_files(board)
    sysroot = prefix / "aarch64-conda-linux-gnu" / "sysroot"
    links = {"lib": sysroot / "lib64", "lib64": sysroot / "lib64", "usr/lib64": prefix / "lib"}
    # qemu shows as many cores as this machine has, and none may show this machine's caches.
    links |= {f"{_CPUS}/cpu{core}": Path("cpu0") for core in range(1, os.cpu_count() or 1)}

    def write_root(root: Path) -> None:
        for name, text in (texts | {"python": script}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, "utf-8")
        for name, target in links.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).symlink_to(target)
        (root / "python").chmod(0o755)

    key = fingerprint(script, texts, sorted(links))[:12]
    return made_once(installing.home() / f"{board.name}-{key}", write_root) / "python"


def _system_files(board: EmulatedBoard) -> dict[str, str]:
    """The kernel's files by which the board is known, and by which runtimes size their tiles."""
    core = board.core
    texts = {
        "sys/firmware/devicetree/base/model": board.model,
        f"{_CPUS}/cpu0/cpufreq/cpuinfo_max_freq": f"{board.ghz * 1e6:.0f}",
    }
    caches = [(1, "Data", 32), (1, "Instruction", 32), (2, "Unified", core.second_level_kib)]
    caches.append((3, "Unified", 0))  # or this machine's own would show through
    for index, (level, kind, kib) in enumerate(caches):
        fields = {"level": level, "type": kind, "size": f"{kib}K", "shared_cpu_map": 1}
        folder = f"{_CPUS}/cpu0/cache/index{index}"
        texts |= {f"{folder}/{name}": f"{value}\n" for name, value in fields.items()}
    return texts
