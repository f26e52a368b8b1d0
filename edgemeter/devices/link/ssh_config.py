"""Works out where and how to log in, from a device's name and the user's SSH config."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import paramiko

from edgemeter.errors import EdgemeterError, UsageError

# No character that a shell acts on, since ProxyCommand hands the user and the host to one.
ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@+-]*)@)?(?:\[(?P<ipv6>[\w:.%-]+)\]|(?P<host>\w[\w.+=-]*))(?::(?P<port>\d+))?"
)
SETTING = re.compile(r"\s*(\w+)[\s=]+(.*)")
CONNECT_SECONDS = 10
MAX_JUMPS = 8
MAX_CONFIG_FILES = 1000
DEFAULT_KEYS = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
MDT_KEY = "~/.config/mdt/keys/mdt.key"  # a Coral takes only the key that its tool mdt made


@dataclass(frozen=True)
class Login:
    """The settings of one SSH connection: address, user, keys, known hosts and any jump host."""

    name: str
    host: str
    port: int
    user: str
    key_files: list[Path]
    only_key_files: bool  # the SSH agent's other keys are not offered
    known_hosts: list[Path]  # a new key goes into the first
    host_key_name: str
    new_host_keys: str  # StrictHostKeyChecking
    may_ask: bool
    timeout_seconds: int
    proxy_command: str | None
    jump: "Login | None" = None


def resolve_login(name: str, config_file: Path | None) -> Login:
    """The SSH settings for an alias or a [user@]host[:port].

    A user or port in the name outranks the config, as with `ssh`.
    """
    path = config_file or Path.home() / ".ssh" / "config"
    try:
        lines = _lines(path, []) if config_file or path.exists() else []
        return _with_jumps(name, [], "\n".join(lines), MAX_JUMPS)
    except (OSError, ValueError, RecursionError, paramiko.SSHException) as error:
        raise EdgemeterError(
            f"Cannot read the SSH config {path}: {error}. Fix it, or give --ssh-config another."
        ) from error


def _with_jumps(name: str, hops: list[str], config: str, jumps_left: int) -> Login:
    """The login for a host, with its chain of jump hosts.

    `hops` lead to this host, in place of those that the config names for it.
    """
    login, configured = _login(name, config)
    if not (hops := hops or configured):
        return login
    if not jumps_left:
        raise ValueError(f"ProxyJump leads in a circle, or through more than {MAX_JUMPS} hosts")
    last = hops[-1].strip().removeprefix("ssh://")
    return replace(login, jump=_with_jumps(last, hops[:-1], config, jumps_left - 1))


def _login(name: str, config: str) -> tuple[Login, list[str]]:
    address = ADDRESS.fullmatch(name)
    if not address:
        raise UsageError(
            f"{name!r} is not a device. Write local, [user@]host[:port], an SSH config alias or "
            "a name in devices.toml."
        )
    named = "".join(f"{key} {address[key]}\n" for key in ("user", "port") if address[key])
    options = paramiko.SSHConfig.from_text(named + config).lookup(
        address["ipv6"] or address["host"]
    )

    def word(key: str, default: str) -> str:
        return (options.get(key) or default).lower()

    port, timeout = word("port", "22"), word("connecttimeout", "")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise UsageError(f"The port of {name} is {port}. Give one from 1 to 65535.")
    host = options["hostname"]
    keys = [*options.get("identityfile", DEFAULT_KEYS)]
    only_key_files = word("identitiesonly", "no") == "yes"
    known_hosts = _paths(options.get("userknownhostsfile", "~/.ssh/known_hosts"))
    known_hosts += _paths(options.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"))
    login = Login(
        name=name,
        host=host,
        port=int(port),
        user=options.get("user") or getpass.getuser(),
        key_files=[Path(each).expanduser() for each in keys + [MDT_KEY] * (not only_key_files)],
        only_key_files=only_key_files,
        known_hosts=known_hosts,
        host_key_name=options.get("hostkeyalias")
        or (host.lower() if int(port) == 22 else f"[{host.lower()}]:{int(port)}"),
        new_host_keys=word("stricthostkeychecking", "ask"),
        may_ask=word("batchmode", "no") != "yes",
        timeout_seconds=(int(timeout) if timeout.isdecimal() else 0) or CONNECT_SECONDS,
        proxy_command=options.get("proxycommand"),
    )
    jumps = word("proxyjump", "none") != "none"
    return login, options["proxyjump"].split(",") if jumps else []


def _paths(value: str) -> list[Path]:
    """The paths in a config value that may list several.

    paramiko strips a value's outer quotes, so one path with spaces looks like several.
    """
    words = re.split(r'"?\s+"?(?=[~/])', value)
    return [Path(each.strip('"')).expanduser() for each in words]


def _lines(path: Path, read: list[Path]) -> list[str]:
    """The config with its Include lines filled in, which paramiko does not do."""
    if len(read) >= MAX_CONFIG_FILES:
        raise ValueError(f"it includes itself, or more than {MAX_CONFIG_FILES} files")
    read.append(path)
    lines, section = [], "Host *"
    for line in path.read_text("utf-8-sig", "replace").splitlines():
        setting = SETTING.match(line)
        key = setting[1].lower() if setting else ""
        if key in ("host", "match"):
            section = line
        if not setting or key != "include":
            lines.append(line)
            continue
        for pattern in shlex.split(setting[2], comments=True):
            for file in sorted(glob.glob(str(Path.home() / ".ssh" / Path(pattern).expanduser()))):
                lines += [*_lines(Path(file), read), section]
    return lines
