"""The platform tags of wheels for Linux."""

from edgemeter.runtimes.base import version_number

_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}  # by glibc's minor version


def platform_tags(machine: str, glibc: str) -> list[str]:
    """The platform tags of the wheels that a machine with this glibc loads, the newest first."""
    names = [
        name
        for minor in range(version_number(glibc)[1], min(_OLD_TAGS) - 1, -1)
        for name in (f"manylinux_2_{minor}", _OLD_TAGS.get(minor))
    ]
    return [f"{name}_{machine}" for name in names if name]
