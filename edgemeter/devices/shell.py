"""Runs a POSIX shell script on a device, for what must work without its Python."""

from contextlib import AbstractContextManager, suppress
from threading import Thread

from edgemeter.devices.inventory import LOCAL, DeviceSpec
from edgemeter.devices.process import Process, local_process
from edgemeter.devices.ssh import ssh_process

MARK = "edgemeter:"  # starts the lines that are ours, among whatever a login script prints
LONGEST_LINE_BYTES = 1 << 16


def shell_process(spec: DeviceSpec, script: str, *words: str) -> AbstractContextManager[Process]:
    """`words` reach the script as $1, $2 and so on, and are never parsed."""
    command = ["/bin/sh", "-c", script, "edgemeter", *words]
    if spec.address == LOCAL:
        return local_process(command)
    return ssh_process(spec.address, spec.ssh_config, command)


def next_marked_line(process: Process, seconds: float) -> str | None:
    """What follows the next mark. None if the script ends, or says nothing in that time."""
    found: list[str] = []

    def read() -> None:
        with suppress(OSError, ValueError):  # the link was lost
            while not found and (line := process.stdout.readline(LONGEST_LINE_BYTES)):
                _, mark, rest = line.decode(errors="replace").partition(MARK)
                if mark:
                    found.append(rest.strip())

    reader = Thread(target=read, daemon=True)
    reader.start()
    reader.join(seconds)
    return found[0] if found else None
