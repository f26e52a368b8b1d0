import pytest

from tests.standins.faults import faulty_board, wait_until


@pytest.fixture
def board(tmp_path, sshd):
    """A board that misbehaves on cue. The test fails if it leaves a process there."""
    with faulty_board(tmp_path / "board", sshd) as board:
        yield board
        wait_until(lambda: not board.processes())
