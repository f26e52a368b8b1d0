"""Fixtures and settings that the whole suite shares."""

import gc
import os
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from edgemeter.boards.emulated import EMULATED_BOARDS, OLD
from edgemeter.devices.emulation.installing import require_able_host
from edgemeter.devices.emulation.launching import python_of
from edgemeter.errors import EdgemeterError
from tests.export.old_runtimes import OldRuntimes
from tests.standins.faults import faulty_board, wait_until
from tests.standins.programs import STANDINS, standin_program
from tests.standins.sshd import running_sshd

ROOT = Path(__file__).resolve().parents[1]
REAL_DATA = Path(os.environ.get("EDGEMETER_REAL_DATA", ROOT.parent / "shared"))
NO_REAL_DATA = f"No real checkpoints and frames at {REAL_DATA}. Set EDGEMETER_REAL_DATA."

settings.register_profile("seeded", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Each worker keeps to a core of its own. Otherwise all their agents would pin to the last."""
    gc.set_threshold(50_000)  # as the command line does
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.fixture
def all_cores():
    """Lets the test, and what it starts, use every core of the run. Needs two."""
    own, cores = os.sched_getaffinity(0), os.sched_getaffinity(os.getppid())
    if len(cores) < 2:
        pytest.skip("this machine has one core")
    os.sched_setaffinity(0, cores)
    yield sorted(cores)
    os.sched_setaffinity(0, own)


def fail_if_skipped_in_ci(report):
    """A clone has no real data, so that skip alone is allowed."""
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if os.environ.get("CI") and is_skip and NO_REAL_DATA not in report.longrepr[-1]:
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session", autouse=True)
def away_from_the_users_cache_and_keys(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEMETER_CACHE", str(tmp_path_factory.mktemp("agent-cache")))
        patch.setenv("EDGEMETER_LOCK", str(tmp_path_factory.mktemp("agent-lock") / "lock"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("host-cache")))
        patch.setenv("EDGEMETER_EMULATION", str(STANDINS / "emulation"))
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        yield


@pytest.fixture(scope="session")
def tx1_python():
    """Python 3.6 with onnxruntime 1.10."""
    return standin_program("tx1", "python")


@pytest.fixture(scope="session")
def coral_python():
    """Python 3.7 with TFLite 2.5."""
    return standin_program("coral", "python")


@pytest.fixture(scope="session")
def emulation():
    """Skips the test on a machine that cannot emulate a board."""
    standin_program("sshd", "sshd")  # which shows that there is a conda
    try:
        require_able_host()
    except EdgemeterError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def bare_arm_pythons(emulation):
    """By its core, a Python 3.9 for Arm with no runtime and a Coral's glibc."""
    boards = (EMULATED_BOARDS[name] for name in ("raspberry-pi-3", "raspberry-pi-5"))
    return {board.core.name: python_of(replace(board, system=OLD), []) for board in boards}


@pytest.fixture(scope="session")
def old_runtimes(tmp_path_factory):
    """onnxruntime 1.10, TFLite 2.5 and ncnn 1.0.20250503, ready to run a file."""
    with closing(OldRuntimes(tmp_path_factory.mktemp("old-runtimes"))) as runtimes:
        yield runtimes


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    """OpenSSH on loopback, reached as `.alias` in the SSH config file `.config`."""
    with running_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def board(tmp_path, sshd):
    """A board that misbehaves on cue. The test fails if it leaves a process there."""
    with faulty_board(tmp_path / "board", sshd) as board:
        yield board
        wait_until(lambda: not board.processes())


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(NO_REAL_DATA)
    return REAL_DATA


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """From a network's name to its bundles for both boards. Tests must not change them."""
    from tests.exports import export  # with torch and transformers, which many tests do without

    return cache(lambda name: export(name, tmp_path_factory.mktemp("exported")))
