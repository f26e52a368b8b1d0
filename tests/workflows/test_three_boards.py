"""One `edgemeter run` on three kinds of board at once, each behind an sshd of its own."""

import sys
from contextlib import ExitStack
from threading import Barrier

import pytest

from edgemeter.devices.benchmark import rounds
from tests.cli.calls import call
from tests.reports.made_up import read_tables
from tests.standins.jetson import jetson
from tests.standins.sshd import running_sshd

FACTORY = """
from torch import nn

def make():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.Sequential(nn.Conv2d(8, 4, 1), nn.ReLU()))
"""


@pytest.mark.slow
def test_a_column_for_each(tmp_path, tx1_python, coral_python, capsys, monkeypatch):
    together, time = Barrier(3, timeout=120), rounds.Rounds.time

    def time_together(self, *entries):
        together.wait()  # breaks if the boards take turns
        time(self, *entries)

    monkeypatch.setattr(rounds.Rounds, "time", time_together)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(FACTORY)
    pythons = {"desk": sys.executable, "coral": coral_python, "tx1": jetson(tmp_path, tx1_python)}
    with ExitStack() as stack:
        inventory = ""
        for name, python in pythons.items():
            (tmp_path / name).mkdir()
            sshd = stack.enter_context(running_sshd(tmp_path / name))
            inventory += (
                f"[{name}]\naddress = '{sshd.alias}'\n"
                f"python = '{python}'\nssh_config = '{sshd.config}'\n"
            )
        (tmp_path / "devices.toml").write_text(inventory)
        model = ["net.py:make", "--input-shape", "1x3x12x16", "--blocks", "1"]
        outcome = call(capsys, "run", *model, "--device", "all", "-o", "out")
    assert outcome.status == 0, outcome.err

    expected = {
        *(("desk", each) for each in ("onnxruntime fp32", "tflite fp32")),
        ("coral", "tflite fp32"),
        *(("tx1", each) for each in ("onnxruntime fp32", "tensorrt fp32", "tensorrt fp16")),
    }
    tables = read_tables(outcome.out)
    assert expected == {
        (name, row["Runtime"])
        for row in tables["Table 1: total time"]
        for name in pythons
        if row[f"T {name} [ms]"][0].isdigit()
    }
    blocks = tables["Table 2: time in each block"]
    assert expected == {
        (name, x["Runtime"]) for x in blocks for name in pythons if x[f"{name} T1"][0].isdigit()
    }
