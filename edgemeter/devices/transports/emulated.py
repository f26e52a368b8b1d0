"""The transport for an emulated board, whose Python is a program on this machine."""

from edgemeter.boards.emulated import EmulatedBoard
from edgemeter.devices.emulation.launching import python_of
from edgemeter.devices.transports.local import LocalTransport
from edgemeter.progress import Progress


class EmulatedTransport(LocalTransport):
    def __init__(self, board: EmulatedBoard) -> None:
        self._board = board

    @property
    def default_python(self) -> str:
        return str(python_of(self._board))

    def set_up(self, progress: Progress) -> None:
        python_of(self._board, progress=progress)
