"""One `edgemeter run` here and on four kinds of board at once, each behind an sshd of its own."""

import sys
from contextlib import ExitStack
from threading import Barrier

import pytest

from edgemeter.benchmark import rounds
from tests.cli.calls import call
from tests.devices.bundles import script
from tests.reports.made_up import read_tables
from tests.standins.jetson import jetson
from tests.standins.programs import standin_program
from tests.standins.sshd import running_sshd
from tests.standins.sysfs import CORAL, ORIN, ORIN_RAILS, PI, lay_out

FACTORY = """
from torch import nn

def make():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.Sequential(nn.Conv2d(8, 4, 1), nn.ReLU()))
"""


def on_board(folder, files, python):
    """A Python that sees this board's kernel files."""
    root = lay_out(folder / "root", files)
    return script(folder / "on-board", f'EDGEMETER_SYSFS_ROOT={root} exec {python} "$@"')


def boards(folder, tx1_python, coral_python):
    for name in ("coral", "tx1", "orin", "pi"):
        (folder / name).mkdir()
    # Without rails, whose power takes seconds to measure.
    orin = {name: value for name, value in ORIN.items() if ORIN_RAILS not in name}
    with_torch = standin_program("torch", "python")
    pythons = {
        "coral": (CORAL, coral_python),
        "tx1": ({}, jetson(folder / "tx1", tx1_python)),
        "orin": (orin, jetson(folder / "orin", with_torch, "10.3.0", STANDIN_CAPABILITY=87)),
        "pi": (PI, sys.executable),
    }
    return {name: on_board(folder / name, *setup) for name, setup in pythons.items()}


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_column_for_each(tmp_path, tx1_python, coral_python, all_cores, capsys, monkeypatch):
    together, time = Barrier(4, timeout=120), rounds.Rounds.time

    def time_together(self, *entries):
        if self._session.spec.threads == 1 and self._session.spec.name != "local":
            together.wait()  # breaks if the boards take turns
        time(self, *entries)

    monkeypatch.setattr(rounds.Rounds, "time", time_together)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(FACTORY)
    pythons = boards(tmp_path, tx1_python, coral_python)
    with ExitStack() as stack:
        inventory = ""
        for name, python in pythons.items():
            sshd = stack.enter_context(running_sshd(tmp_path / name))
            inventory += (
                f"[{name}]\naddress = '{sshd.alias}'\n"
                f"python = '{python}'\nssh_config = '{sshd.config}'\n"
            )
        (tmp_path / "devices.toml").write_text(inventory)
        model = ["net.py:make", "--input-shape", "1x3x12x16", "--blocks", "1", "--threads", "1,2"]
        outcome = call(capsys, "run", *model, "--device", "all", "--device", "local", "-o", "out")
    assert outcome.status == 0, outcome.err
    targets = {bundle.suffix for bundle in (tmp_path / "out/bundles").iterdir()}
    assert targets == {".coral", ".jetson-tx1", ".jetson-orin", ".raspberry-pi", ".host"}

    on_cpus = {
        "coral": ["tflite"],
        "tx1": ["onnxruntime"],
        "orin": ["torch"],
        "pi": ["onnxruntime", "tflite", "ncnn", "torch"],
        "local": ["onnxruntime", "tflite", "ncnn", "torch"],
    }
    expected = {
        (name, f"{runtime} fp32{threads}")
        for name, runtimes in on_cpus.items()
        for runtime in runtimes
        for threads in ("", ", 2 threads")
    } | {
        (name, f"tensorrt {precision}")
        for name in ("tx1", "orin")
        for precision in ("fp32", "fp16")
    }
    tables = read_tables(outcome.out)
    assert expected == {
        (name, row["Runtime"])
        for row in tables["Table 1: total time"]
        for name in on_cpus
        if row[f"T {name} [ms]"][0].isdigit()
    }
    blocks = tables["Table 2: time in each block"]
    assert expected == {
        (name, x["Runtime"]) for x in blocks for name in on_cpus if x[f"{name} T1"][0].isdigit()
    }
