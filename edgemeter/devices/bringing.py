"""Downloads the wheels of `--bring` on the host, for a board's Python, processor and glibc."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from packaging.requirements import Requirement

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import BACKENDS, backends_named
from edgemeter.devices.foreign_pip import pip_command
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import made_once
from edgemeter.fingerprints import fingerprint
from edgemeter.progress import Progress
from edgemeter.schemas.results import DeviceFacts


def runtimes_to_bring(names: Sequence[str] | None) -> list[Backend]:
    """The runtimes that --bring names. Raises for one that does not come as a wheel."""
    offered = [name for name, backend in BACKENDS.items() if backend.wheels]
    if others := [name for name in names or () if name.strip().lower() not in offered]:
        raise UsageError(f"--bring cannot bring {others[0]!r}. Choose from {', '.join(offered)}.")
    return backends_named(names)


def advice_on_bringing(facts: DeviceFacts, brought: Sequence[Backend] = ()) -> list[str]:
    """A sentence for each further runtime that is likely to pay if brought to the device."""
    return [
        f"--bring {name} is likely to pay on {facts.name}: {reason}."
        for name, backend in BACKENDS.items()
        if backend.wheels and backend not in brought and (reason := backend.wheels.why_bring(facts))
    ]


def download_wheels(
    backend: Backend, facts: DeviceFacts, progress: Progress, requirement: str | None = None
) -> list[Path]:
    """The wheels that give a device this runtime: from the host's cache, or else by pip.

    They are the newest, unless a `requirement` fixes the runtime's own.
    """
    if not facts.glibc:
        raise EdgemeterError(
            f"--bring is for Linux with glibc, but {facts.name} has {facts.system} without it. "
            f"Install {backend.name} there."
        )
    assert backend.wheels
    usual, *others = backend.wheels.packages(facts)
    packages = [requirement or usual, *others]
    key = fingerprint(packages, facts.python, facts.machine, facts.glibc)[:12]
    folder = platformdirs.user_cache_path("edgemeter") / "downloads" / f"{backend.name}-{key}"

    def download(draft: Path) -> None:
        progress.step(f"Downloading {backend.name} for {facts.name}")
        _run_pip(packages, facts, draft)

    return sorted(made_once(folder, download).glob("*.whl"))


def _run_pip(packages: Sequence[str], facts: DeviceFacts, folder: Path) -> None:
    command = pip_command("download", facts.python, facts.machine, facts.glibc)
    command += ["--dest", str(folder)]
    ended = subprocess.run([*command, *packages], capture_output=True, text=True, errors="replace")
    if ended.returncode:
        cause = (ended.stderr.strip().splitlines() or ["pip failed"])[-1].removeprefix("ERROR: ")
        package = Requirement(packages[0]).name
        raise EdgemeterError(
            f"Cannot download {package} for {facts.name} (Python {facts.python}, "
            f"{facts.machine}, glibc {facts.glibc}): {cause}. Check that pip reaches its index "
            "from this computer. If no such wheel exists, give your own with --runtime-wheels."
        )
