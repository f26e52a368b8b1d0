"""From a device's name and the user's SSH files to where and how to log in."""

import getpass
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from edgemeter.errors import EdgemeterError, UsageError

ADDRESS = re.compile(
    r"(?:(?P<user>\S+)@)?(?:\[(?P<ipv6>[^\]\s]+)\]|(?P<host>[^\s:@/\[\]]+))(?::(?P<port>\d+))?"
)
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Login:
    host: str
    port: int
    user: str
    key_files: list[Path]  # empty: the default ones in ~/.ssh
    known_hosts: list[Path]
    timeout_seconds: int


def resolve_login(name: str, config_file: Path | None) -> Login:
    """What the name says outranks the config, as with `ssh`."""
    address = ADDRESS.fullmatch(name)
    if not address:
        raise UsageError(
            f"{name!r} is not a device. Write local, [user@]host[:port] or an SSH config alias."
        )
    options = _read_config(address["ipv6"] or address["host"], config_file)
    for proxy in ("ProxyJump", "ProxyCommand"):
        if (options.get(proxy.lower()) or "none").lower() != "none":
            raise EdgemeterError(
                f"The SSH config reaches {name} through {proxy}, which edgemeter does not follow. "
                "Forward a port with `ssh -L`, and name that port as the device."
            )
    port = address["port"] or options.get("port", "22")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise UsageError(f"The port of {name} is {port}. Give one from 1 to 65535.")
    timeout = options.get("connecttimeout", "")
    known_hosts = options.get("userknownhostsfile", "~/.ssh/known_hosts").split()
    known_hosts += options.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts").split()
    return Login(
        host=options["hostname"],
        port=int(port),
        user=address["user"] or options.get("user") or getpass.getuser(),
        key_files=[Path(each).expanduser() for each in options.get("identityfile", [])],
        known_hosts=[Path(each).expanduser() for each in known_hosts],
        timeout_seconds=int(timeout) if timeout.isdecimal() else CONNECT_SECONDS,
    )


def _read_config(host: str, config_file: Path | None) -> paramiko.SSHConfigDict:
    path = config_file or Path.home() / ".ssh" / "config"
    try:
        text = path.read_text("utf-8-sig", "replace") if config_file or path.exists() else ""
        return paramiko.SSHConfig.from_text(text).lookup(host)
    except (OSError, paramiko.SSHException) as error:
        raise EdgemeterError(
            f"Cannot read the SSH config {path}: {error}. Fix it, or give --ssh-config another."
        ) from error


def add_known_hosts(keys: paramiko.HostKeys, files: list[Path]) -> None:
    """Read line by line, since paramiko's own loader gives up at a line that starts with @."""
    texts = [file.read_text("utf-8-sig", "replace") for file in files if file.is_file()]
    lines = [line.split() for text in texts for line in text.splitlines()]
    revoked = {words[3] for words in lines if len(words) > 3 and words[0] == "@revoked"}
    for words in lines:
        if len(words) < 3 or words[0].startswith(("#", "@")) or words[2] in revoked:
            continue
        with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
            if entry := HostKeyEntry.from_line(" ".join(words)):
                for host in entry.hostnames:
                    keys.add(host, entry.key.get_name(), entry.key)
