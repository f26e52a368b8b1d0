"""Starts a program on a device over SSH."""

import io
import logging
import shlex
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import paramiko

from edgemeter.devices.process import EXIT_WAIT_SECONDS, Process
from edgemeter.devices.ssh_config import Login, add_known_hosts, resolve_login
from edgemeter.errors import EdgemeterError

KEEPALIVE_SECONDS = 15
PACKET_BYTES = 1 << 15

# With no handler, paramiko prints a traceback for each failure that we also explain.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def ssh_process(name: str, config_file: Path | None, command: Sequence[str]) -> Iterator[Process]:
    login = resolve_login(name, config_file)
    with paramiko.SSHClient() as client:
        transport = _log_in(client, name, login)
        try:
            channel = transport.open_session(timeout=login.timeout_seconds)
            channel.exec_command(shell_command(command))
        except (paramiko.SSHException, OSError, EOFError) as error:
            raise EdgemeterError(
                f"{name} accepted the login but would not run a command: {error}. "
                "Use an account that has a shell."
            ) from error

        def exit_status() -> int | None:
            channel.status_event.wait(EXIT_WAIT_SECONDS)
            return channel.exit_status if channel.exit_status >= 0 else None

        stdin = io.BufferedWriter(_ChannelStream(channel))
        stdout = io.BufferedReader(_ChannelStream(channel))
        try:
            yield Process(stdin, stdout, channel.recv_stderr, exit_status)
        finally:
            stdin.raw.close()  # or unsent bytes would be flushed into a closed channel


def shell_command(command: Sequence[str]) -> str:
    """Every word stays text, except that the program's leading ~/ is the device's home."""
    if command[0].startswith("~/"):
        return "exec ~/" + shlex.join([command[0][2:], *command[1:]])
    return "exec " + shlex.join(command)


def _log_in(client: paramiko.SSHClient, name: str, login: Login) -> paramiko.Transport:
    by_hand = f"`ssh -p {login.port} {login.user}@{login.host}`"
    client.set_missing_host_key_policy(_RefuseUnknownHost(name, login, by_hand))
    try:
        add_known_hosts(client.get_host_keys(), login.known_hosts)
        client.connect(
            login.host,
            login.port,
            login.user,
            key_filename=[str(each) for each in login.key_files if each.is_file()],  # type: ignore[arg-type]
            look_for_keys=not login.key_files,
            timeout=login.timeout_seconds,
            banner_timeout=login.timeout_seconds,
        )
    except paramiko.BadHostKeyException as error:
        raise EdgemeterError(
            f"The host key of {name} has changed: it is {error.key.fingerprint}, but "
            f"{error.expected_key.fingerprint} is on record. If the board was reinstalled, remove "
            f"the old key from {login.known_hosts[0]} with `ssh-keygen -R`."
        ) from error
    except (paramiko.SSHException, OSError, EOFError, ValueError) as error:
        # paramiko raises whatever its last key did, so ask the connection how far it got.
        reached = client.get_transport()
        if reached and reached.initial_kex_done:
            keys = ", ".join(map(str, login.key_files)) or "those in ~/.ssh"
            raise EdgemeterError(
                f"{name} accepted no key for the user {login.user} (tried {keys} and the SSH "
                "agent). Install yours with `ssh-copy-id`; if it has a passphrase, `ssh-add` it."
            ) from error
        reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
        raise EdgemeterError(
            f"Cannot reach {name} at {login.host} port {login.port}: {reason}. "
            f"Check that the board is on, and that {by_hand} works."
        ) from error
    transport = client.get_transport()
    assert transport
    transport.set_keepalive(KEEPALIVE_SECONDS)
    # Requests are small and wait for their replies; batching them only adds delay.
    transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
    return transport


class _RefuseUnknownHost(paramiko.MissingHostKeyPolicy):
    def __init__(self, name: str, login: Login, by_hand: str) -> None:
        self._name, self._login, self._by_hand = name, login, by_hand

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        raise EdgemeterError(
            f"The host key of {self._name} ({key.fingerprint}) is not trusted in "
            f"{self._login.known_hosts[0]}. Run {self._by_hand} once to check and accept it."
        )


class _ChannelStream(io.RawIOBase):
    """A channel as a raw file. paramiko's own files copy the whole rest for every packet."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        received = self._channel.recv(len(buffer))
        buffer[: len(received)] = received
        return len(received)

    def write(self, buffer: Any) -> int:
        sent = self._channel.send(bytes(buffer[:PACKET_BYTES]))
        if not sent:
            raise BrokenPipeError
        return sent
