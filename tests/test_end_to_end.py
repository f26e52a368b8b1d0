"""The commands as a user types them, with real exports, agents and SSH."""

import csv
import socket

import pytest
import torch

from edgemeter.models.registry import ARCHITECTURES
from edgemeter.own_files import OwnFiles
from edgemeter.reports.render.markdown import to_markdown
from tests.cli.calls import call
from tests.reports.made_up import read_tables, result
from tests.tasks.frames import write_pairs
from tests.weights import seeded_builtin


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_checkpoint_goes_over_ssh_and_comes_back_as_tables(capsys, tmp_path, sshd, tx1_python):
    architecture = ARCHITECTURES["meta-meter-xxs"]
    weights = seeded_builtin(architecture).state_dict()
    checkpoint, out = tmp_path / "my best.pt", tmp_path / "out"
    torch.save(
        {architecture.released_key(key): tensor for key, tensor in weights.items()}, checkpoint
    )
    outcome = call(
        capsys,
        *("run", checkpoint, "-o", out, "--input-shape", "1x3x64x64"),
        *("--data", write_pairs(tmp_path / "frames", 4), "--max-frames", 3, "--previews"),
        *("--device", "local", "--device", sshd.alias),
        *("--ssh-config", sshd.config, "--python", tx1_python),
    )
    assert outcome.status == 0, outcome.err
    assert sorted(path.name for path in (out / "bundles").iterdir()) == [
        "my-best.host",
        "my-best.onnxruntime-1.10-x86",
    ]
    written = (out / "report.md").read_text(encoding="utf-8")
    assert written.startswith(outcome.out)
    assert call(capsys, "report", out / "results").out.startswith(outcome.out)
    assert "](report-depth.png)" in (out / "report-details.md").read_text(encoding="utf-8")
    assert "![" not in outcome.out
    assert "onnxruntime 1.10" in (out / "report.html").read_text(encoding="utf-8")
    blocks = read_tables(outcome.out)["Table 2: time in each block"]
    assert [(x["Model"], x["Runtime"], x[f"{sshd.alias} T1"][0].isdigit()) for x in blocks] == [
        ("my best (Meta-METER XXS)", "onnxruntime fp32", True),
        ("my best (Meta-METER XXS)", "tflite fp32", False),
        ("my best (Meta-METER XXS)", "torch fp32", False),
    ]

    rows = read_csv(out / "report.csv")
    assert [row["part"] for row in rows] == ["total", "T1", "T2", "T3"] * 4
    assert int(rows[0]["size_bytes"]) > int(rows[0]["parameters"]) > 0
    for row in rows:
        assert 0 < float(row["ci_low_ms"]) <= float(row["median_ms"]) <= float(row["ci_high_ms"])
        assert row["runtime"] == "torch" or float(row["parity"]) < 1e-4
    # Seeded weights predict about 0 cm, and the three frames are 100, 200 and 300 cm away.
    scores = [float(row["rmse_cm"]) for row in rows[::4]]
    assert scores == pytest.approx([scores[0]] * 4, abs=0.002)
    assert scores[0] == pytest.approx(200, abs=5)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_three_steps_run_apart(capsys, tmp_path):
    bundle, results = tmp_path / "bundle", tmp_path / "results"
    exported = call(capsys, "export", "meter-xxs", "--input-shape", "1x3x64x64", "-o", bundle)
    assert exported.status == 0, exported.err
    assert "model.fp32.onnx" in exported.out
    data = write_pairs(tmp_path / "frames", 1)
    assert call(capsys, "bench", bundle, "--data", data, "-o", results).status == 0
    rows = read_tables(call(capsys, "report", results).out)["Table 1: total time"]
    assert [(row["Model"], row["Runtime"]) for row in rows] == [
        ("meter-xxs (untrained)", "onnxruntime fp32"),
        ("meter-xxs (untrained)", "tflite fp32"),
    ]


@pytest.fixture
def earlier_output(tmp_path):
    OwnFiles(tmp_path / "out").write("report.md", to_markdown([result()]))
    before = contents(tmp_path / "out")
    yield tmp_path / "out"
    assert contents(tmp_path / "out") == before


def test_an_unreachable_device_stops_the_run_before_it_writes(capsys, sshd, earlier_output):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        device = f"127.0.0.1:{unanswered.getsockname()[1]}"
        arguments = ("--device", device, "--ssh-config", sshd.config)
        outcome = call(capsys, "run", "meter-xxs", "-o", earlier_output, *arguments)
    assert outcome.status == 1
    assert "127.0.0.1" in outcome.err.partition("Error: ")[2]


def test_a_missing_runtime_stops_the_run_before_it_writes(
    capsys, sshd, coral_python, earlier_output
):
    outcome = call(
        capsys,
        *("run", "meter-xxs", "-o", earlier_output, "--runtime", "onnxruntime"),
        *("--device", sshd.alias, "--ssh-config", sshd.config, "--python", coral_python),
    )
    assert outcome.status == 1
    assert "has no onnxruntime" in outcome.err


@pytest.mark.parametrize(
    "expected",
    [
        [60, 59.77, 0.752, 60, 60.63, 0.748],
        # The figures that their authors' code gives.
        pytest.param([654, 52.39, 0.793, 654, 53.33, 0.787], marks=pytest.mark.exhaustive),
    ],
    ids=["first frames", "all frames"],
)
def test_the_released_checkpoints_keep_their_scores(capsys, tmp_path, real_data, expected):
    checkpoints = sorted((real_data / "checkpoints").iterdir())
    options = ("--data", real_data / "nyu" / "test", "--runtime", "onnxruntime", "-o", tmp_path)
    brief = ("--max-frames", expected[0], "--blocks", "none", "--time-budget", 0.1)
    outcome = call(capsys, "run", *checkpoints, *options, *brief)
    assert outcome.status == 0, outcome.err
    totals = [row for row in read_csv(tmp_path / "report.csv") if row["part"] == "total"]
    scores = [float(row[name]) for row in totals for name in ("frames", "rmse_cm", "delta1")]
    assert scores == pytest.approx(expected, rel=0.003)
    assert "Change in accuracy against METER" in read_tables(call(capsys, "report", tmp_path).out)
