"""Downloads the emulator, aarch64 Pythons and runtimes into the user's cache, on first use."""

import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import platformdirs

from edgemeter.boards.emulated import NEW, System
from edgemeter.devices.foreign_pip import pip_command
from edgemeter.errors import EdgemeterError
from edgemeter.files import made_once
from edgemeter.fingerprints import fingerprint
from edgemeter.runtimes.base import version_number

QEMU = "qemu-execve-aarch64"
QEMU_VERSION = "10.2.2"  # counter.c is written to its interface
HOME_VARIABLE = "EDGEMETER_EMULATION"
_MIN_GLIBC = (2, 28)
_INSTALLERS = ("micromamba", "mamba", "conda")
_GET_MICROMAMBA = '"${SHELL}" <(curl -L micro.mamba.pm/install.sh)'
_GET_COMPILER = {
    "apt-get": "sudo apt-get install -y gcc libc6-dev",
    "dnf": "sudo dnf install -y gcc",
    "pacman": "sudo pacman -S gcc",
    "zypper": "sudo zypper install -y gcc",
}


def home() -> Path:
    """The folder that holds all that emulation needs."""
    usual = platformdirs.user_cache_path("edgemeter") / "emulation"
    return Path(os.environ.get(HOME_VARIABLE) or usual).absolute()


def require_able_host() -> None:
    """Raise unless this machine can run the emulator."""
    library, version = platform.libc_ver()
    is_new_enough = library == "glibc" and version_number(version) >= _MIN_GLIBC
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not is_new_enough:
        here = " ".join(filter(None, [platform.system(), platform.machine(), library, version]))
        raise EdgemeterError(
            f"Boards are emulated on Linux for x86-64 with glibc 2.28 or later, but this is "
            f"{here}. Use such a machine, WSL or a container, or measure on a real board."
        )


def counter() -> Path:
    """The plugin that counts, compiled."""
    source = (files(__package__) / "counter.c").read_text("utf-8")

    def compile_into(folder: Path) -> None:
        if not (compiler := shutil.which("cc") or shutil.which("gcc")):
            commands = (line for tool, line in _GET_COMPILER.items() if shutil.which(tool))
            command = next(commands, _GET_COMPILER["apt-get"])
            raise EdgemeterError(f"Emulation needs a C compiler, once. Install one: {command}")
        folder.mkdir()
        (folder / "counter.c").write_text(source, "utf-8")
        flags: list[str | Path] = ["-O2", "-shared", "-fPIC", "-o", folder / "counter.so"]
        _run([compiler, *flags, folder / "counter.c"], "compile the counter", "Check the compiler.")

    return made_once(home() / f"counter-{fingerprint(source)[:12]}", compile_into) / "counter.so"


def emulator() -> Path:
    """The program qemu-user for aarch64."""
    # It asks for some sysroot, so it gets one that is downloaded anyway.
    packages = [f"{QEMU}={QEMU_VERSION}", f"sysroot_linux-aarch64={NEW.glibc}"]
    return _environment(f"qemu-{QEMU_VERSION}", "linux-64", packages) / "bin" / QEMU


def system_folder(system: System) -> Path:
    """The prefix of an aarch64 Python, which holds its glibc too."""
    packages = [f"python={system.python}", f"sysroot_linux-aarch64={system.glibc}", "libstdcxx-ng"]
    return _environment(f"python-{system.python}-{system.glibc}", "linux-aarch64", packages)


def package_folder(system: System, requirement: str) -> Path:
    """The folder with one of pip's packages for an emulated Python, without its dependencies."""

    def install_into(folder: Path) -> None:
        command = pip_command("install", system.python, "aarch64", system.glibc)
        advice = "Check that pip reaches its index."
        _run(
            [*command, "--no-compile", "--target", folder, requirement],
            f"download {requirement}",
            advice,
        )

    return made_once(
        home() / f"{requirement.replace('==', '-')}-python-{system.python}", install_into
    )


def _environment(name: str, subdir: str, packages: Sequence[str]) -> Path:
    """A prefix with packages of conda-forge, for the platform that `subdir` names."""

    def create(folder: Path) -> None:
        installers = [os.environ.get("MAMBA_EXE"), *map(shutil.which, _INSTALLERS)]
        if not (installer := next(filter(None, installers), None)):
            raise EdgemeterError(
                "Emulation downloads its programs with micromamba, mamba or conda, and none is on "
                f"PATH. Install one, which needs no root, and open a new shell: {_GET_MICROMAMBA}"
            )
        command = [installer, "create", "--yes", "--quiet", "--prefix", str(folder)]
        command += ["--platform", subdir, "--override-channels", "--channel", "conda-forge"]
        _run([*command, *packages], f"download {packages[0]}", "Check that conda-forge is reached.")

    return made_once(home() / name, create)


def _run(command: Sequence[str | Path], purpose: str, advice: str) -> None:
    ended = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if ended.returncode:
        lines = (ended.stderr or ended.stdout).strip().splitlines() or ["it gave no reason"]
        raise EdgemeterError(
            f"Cannot {purpose} for emulation: {lines[-1].strip()}. {advice} Then run the command "
            "again: what is done is kept."
        )
