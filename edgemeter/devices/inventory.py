"""Works out how each device is reached, from the names given to --device and devices.toml."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edgemeter.boards.emulated import PREFIX, EmulatedBoard, emulated_board
from edgemeter.devices.emulation.installing import require_able_host
from edgemeter.devices.transports.base import Transport
from edgemeter.devices.transports.emulated import EmulatedTransport
from edgemeter.devices.transports.local import LocalTransport
from edgemeter.devices.transports.ssh.transport import SshTransport
from edgemeter.errors import UsageError
from edgemeter.files import read_users_text
from edgemeter.options.bench import LOCAL, AccessOptions
from edgemeter.options.sampling import Timeouts

EVERY_DEVICE = "all"
DEFAULT_INVENTORY = Path("devices.toml")
MAX_BYTES = 64 << 10
SETTINGS = ("address", "python", "ssh_config")
EXAMPLE = 'Write a line [NAME] for each device, and under it address = "user@host".'


@dataclass(frozen=True)
class DeviceSpec:
    """How to reach one device: its address, Python, SSH config and timeouts."""

    name: str  # as reports show it
    address: str  # "local", "emulated:NAME", or what ssh takes
    python: str | None = None
    ssh_config: Path | None = None
    timeouts: Timeouts = Timeouts()
    threads: int = 1  # of the agent that is started

    @property
    def emulated(self) -> EmulatedBoard | None:
        """The board that it stands for, if it is an emulated one."""
        return emulated_board(self.address)

    @property
    def transport(self) -> Transport:
        if board := self.emulated:
            return EmulatedTransport(board)
        if self.address == LOCAL:
            return LocalTransport()
        return SshTransport(self.address, self.ssh_config)

    @property
    def interpreter(self) -> str:
        """The Python that runs the agent."""
        return str(self.python or self.transport.default_python)


def resolve_devices(
    names: Sequence[str], access: AccessOptions = AccessOptions()
) -> list[DeviceSpec]:
    """One spec for each device, in order. `all` stands for every device in the inventory.

    `python` and `ssh_config` serve the devices for which the inventory gives none. `python` is a
    path on the boards, or on the local machine when there is no board.
    """
    path = Path(access.inventory or DEFAULT_INVENTORY)
    listed = _read(path) if access.inventory or path.exists() else {}
    chosen: dict[str, DeviceSpec] = {}
    for name in map(str.strip, names):
        if name.casefold() in listed:
            specs = [listed[name.casefold()]]
        elif name.casefold() != EVERY_DEVICE:
            name = _usual_spelling(name)
            specs = [DeviceSpec(name, name)]
        elif not (specs := list(listed.values())):
            raise UsageError(f"--device all needs devices in {path}, but found none. {EXAMPLE}")
        chosen |= {spec.name: spec for spec in specs}
    real = [spec for spec in chosen.values() if not spec.emulated]
    emulated = [spec for spec in chosen.values() if spec.emulated]
    if any(spec.python for spec in emulated) or (emulated and access.python and not real):
        raise UsageError(f"{emulated[0].name} has a Python of its own. Name none for it.")
    if emulated:
        require_able_host()
    with_python = boards_or_all(real)
    return [
        replace(
            spec,
            python=spec.python or (access.python if spec in with_python else None),
            ssh_config=spec.ssh_config or access.ssh_config,
            timeouts=access.timeouts.under_emulation() if spec.emulated else access.timeouts,
        )
        for spec in chosen.values()
    ]


def boards_or_all(specs: Sequence[DeviceSpec]) -> Sequence[DeviceSpec]:
    """The devices that options for boards apply to: the boards, or else this machine."""
    return [spec for spec in specs if spec.address != LOCAL] or specs


def _usual_spelling(address: str) -> str:
    if board := emulated_board(address):
        return PREFIX + board.name
    return LOCAL if address.casefold() == LOCAL else address


def _read(path: Path) -> dict[str, DeviceSpec]:
    """The devices, by their names in lower case."""
    text = read_users_text(path, MAX_BYTES, "List fewer devices.")
    lines = text.replace("\N{NO-BREAK SPACE}", " ").splitlines()  # as pasted from a web page
    try:
        tables = tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1 if place else -1]
        raise UsageError(f"{path} is not TOML: {error}, in {line[:80]!r}. {EXAMPLE}") from error
    listed: dict[str, DeviceSpec] = {}
    for name, table in tables.items():
        spec = _spec(name.strip(), table, path)
        if spec.name.casefold() in (*listed, EVERY_DEVICE, ""):
            raise UsageError(f"{path} cannot call a device {name!r}: it is taken. Rename it.")
        listed[spec.name.casefold()] = spec
    return listed


def _spec(name: str, table: Any, path: Path) -> DeviceSpec:
    if not isinstance(table, dict):
        raise UsageError(f"{name!r} in {path} is not a device. {EXAMPLE}")
    settings: dict[str, str] = {}
    for key, value in table.items():
        setting = key.strip().lower().replace("-", "_")
        if setting not in SETTINGS or setting in settings or not isinstance(value, str):
            raise UsageError(
                f"[{name}] in {path} has {key} = {value!r}, but takes only "
                f"{', '.join(SETTINGS)}, each once and in quotes. {EXAMPLE}"
            )
        settings[setting] = value.strip()
    config = settings.get("ssh_config")
    return DeviceSpec(
        name,
        _usual_spelling(settings.get("address") or name),
        settings.get("python") or None,
        path.parent / Path(config).expanduser() if config else None,
    )
