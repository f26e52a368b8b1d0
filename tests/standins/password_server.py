"""An SSH server that takes a password and runs nothing. OpenSSH would need a real account's."""

import socket
from contextlib import contextmanager, suppress
from threading import Thread

import paramiko


class PasswordOnly(paramiko.ServerInterface):
    def __init__(self, password, method):
        self.password, self.method = password, method

    def get_allowed_auths(self, username):
        return self.method

    def verdict(self, method, typed):
        right = (method, typed) == (self.method, self.password)
        return paramiko.AUTH_SUCCESSFUL if right else paramiko.AUTH_FAILED

    def check_auth_password(self, username, password):
        return self.verdict("password", password)

    def check_auth_interactive(self, username, submethods):
        return paramiko.InteractiveQuery("", "", ("Password: ", False))

    def check_auth_interactive_response(self, responses):
        return self.verdict("keyboard-interactive", responses[0])


@contextmanager
def password_server(password, method="password"):
    """Yields its port."""
    key = paramiko.ECDSAKey.generate()

    def serve():
        with suppress(OSError):
            while True:
                transport = paramiko.Transport(listener.accept()[0])
                transport.add_server_key(key)
                transport.start_server(server=PasswordOnly(password, method))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
