"""The pip command that fetches wheels for another machine's Python."""

import sys

from edgemeter.runtimes.base import version_number

_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}  # by glibc's minor version


def pip_command(action: str, python: str, machine: str, glibc: str) -> list[str]:
    """The start of a command that downloads or installs wheels for that version of Python."""
    # No dependencies: pip would choose them for the host, and importing needs none but those named.
    command = [sys.executable, "-m", "pip", action, "--no-deps", "--only-binary=:all:"]
    command += ["--no-input", "--disable-pip-version-check"]
    command += ["--implementation", "cp", "--python-version", python]
    return command + [f"--platform={tag}" for tag in platform_tags(machine, glibc)]


def platform_tags(machine: str, glibc: str) -> list[str]:
    """The platform tags of the wheels that a machine with this glibc loads, the newest first."""
    names = [
        name
        for minor in range(version_number(glibc)[1], min(_OLD_TAGS) - 1, -1)
        for name in (f"manylinux_2_{minor}", _OLD_TAGS.get(minor))
    ]
    return [f"{name}_{machine}" for name in names if name]
