"""Emulated boards: the real emulator and runtimes, on the smallest models."""

import csv
import platform
import re
import shutil
from dataclasses import replace

import pytest
import torch
from torch import nn

import edgemeter
from edgemeter.benchmark.session import Session
from edgemeter.boards.emulated import EMULATED_BOARDS
from edgemeter.devices.emulation import installing
from edgemeter.devices.emulation.launching import python_of
from edgemeter.errors import EdgemeterError, UsageError
from tests.cli.calls import call
from tests.devices.bundles import script
from tests.quick import SAMPLING, bench
from tests.reports import made_up
from tests.tasks.frames import write_pairs
from tests.weights import seed_weights

PI_5, CORAL = "emulated:raspberry-pi-5", "emulated:coral"
SHAPE = (1, 3, 24, 32)
DETECTOR = """7767517
4 4
Input data 0 1 data 0=8 1=8 2=8
Convolution wide 1 1 data wide 0=64 1=1 6=512
Reshape flat 1 1 wide flat 0=8 1=8 2=64
Yolov3DetectionOutput boxes 1 1 flat boxes 0=59 1=1 2=0.9 -23304=2,9.0,9.0 -23305=1,0.0 -23306=1,8.0
Noop undeclared 1 1 boxes undeclared
"""


def export(folder, width=200, **options):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 64, 1), nn.ReLU(), nn.Conv2d(64, width, 1), nn.ReLU()
    model = seed_weights(nn.Sequential(*layers, nn.Conv2d(width, 1, 1), nn.Softplus()))
    given = {"input_shapes": [SHAPE], "target": "ncnn", "blocks": ["none"]} | options
    return edgemeter.export_model(model, folder, **given).folder


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return export(
        tmp_path_factory.mktemp("bundle"),
        blocks=["2"],
        task="depth",
        output_unit="m",
        mean="imagenet",
    )


@pytest.fixture(scope="module")
def counted(emulation, bundle, tmp_path_factory):
    """The folder and the options of a benchmark on two boards, and its results by their rows."""
    folder = tmp_path_factory.mktemp("counted")
    write_pairs(folder / "frames", 2)
    options = {"devices": [PI_5, "Emulated:Coral"], "runtimes": "ncnn", "data": folder / "frames"}
    results = bench([bundle], folder / "results", **options)
    return folder / "results", options, {(x.device.name, x.precision): x for x in results}


@pytest.mark.slow
def test_each_file_is_counted_checked_and_scored(counted):
    *_, results = counted
    assert set(results) == {(CORAL, "fp32"), (PI_5, "fp32"), (PI_5, "fp16")}
    for (_, precision), result in results.items():
        assert (result.device.machine, result.timings) == ("aarch64", [])
        assert result.accuracy.frames == 2
        whole, block = result.counts
        lanes, least, most = (8, 1e-5, 1e-2) if precision == "fp16" else (4, 0, 1e-5)
        assert block.work.multiply_adds == 64 * 200 * 24 * 32 // lanes
        assert block.work.multiply_adds < whole.work.multiply_adds < whole.work.instructions
        assert least <= whole.parity < most
    spreads = {row: x.counts[0].high_ms / x.counts[0].estimate_ms for row, x in results.items()}
    assert spreads[PI_5, "fp16"] <= 1.25 < spreads[PI_5, "fp32"]


@pytest.mark.slow
def test_a_whole_frame_is_counted_step_by_step(emulation, tmp_path):
    folder = export(tmp_path / "b", 8, task="depth", output_unit="m", mean="imagenet")
    options = {
        "devices": [CORAL],
        "runtimes": "ncnn",
        "sampling": replace(SAMPLING, times_frames=True),
    }
    (result,) = bench([folder], tmp_path / "r", **options)
    steps, (network,) = result.frame.step_instructions, result.counts
    assert sum(steps.values()) == pytest.approx(result.frame.work.instructions, rel=0.02)
    assert 1 < steps["network"] / network.work.instructions < 1.5  # it hands its arrays over too
    assert min(steps["preprocessing"], steps["decoding"]) > 640 * 480
    edgemeter.report([tmp_path / "r"], tmp_path / "r.csv")
    (row,) = csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())
    assert "frame_ms" not in row and float(row["frame_estimate_ms"]) > float(row["estimate_ms"])


@pytest.mark.slow
def test_a_second_run_counts_nothing_and_downloads_nothing(counted, bundle, monkeypatch):
    folder, options, results = counted
    monkeypatch.setattr(installing, "_run", lambda *_: pytest.fail("It went online"))
    monkeypatch.setattr(Session, "guarded", lambda *_: pytest.fail("It was counted again"))
    again = bench([bundle], folder, **options)
    assert {(x.device.name, x.precision): x.counts for x in again} == {
        row: x.counts for row, x in results.items()
    }


@pytest.mark.slow
def test_an_estimate_never_passes_for_a_time(counted, tmp_path):
    folder, *_ = counted
    for name in ("report.md", "report.csv", "report.html", "report.json", "report.tex"):
        edgemeter.report([folder], tmp_path / name)
    text = (tmp_path / "report.md").read_text()
    assert "Sequential in ncnn fp16, estimated at" in text
    assert "on the host and not in the emulator" in text
    assert "T [ms]" not in text
    rows = list(csv.DictReader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 6
    for row in rows:
        assert row["median_ms"] == row["ci_low_ms"] == ""
        low, ms, high = (float(row[f"estimate{end}_ms"]) for end in ("_low", "", "_high"))
        assert 0 < low < ms < high


@pytest.mark.slow
def test_a_report_with_the_real_board_shows_the_error(counted, tmp_path):
    folder, _, results = counted
    emulated = results[CORAL, "fp32"]
    real = made_up.result("Sequential", 2 * emulated.counts[0].estimate_ms, runtime="ncnn")
    real.model = emulated.model
    real.device.board = "Freescale i.MX8MQ Phanbell"
    edgemeter.report([folder, made_up.save(tmp_path, real)], tmp_path / "report.md")
    tables = made_up.read_tables(re.sub(r".*\]\(.*", "", (tmp_path / "report.md").read_text()))
    (row,) = tables["Estimates against real boards"]
    assert (row["Emulation"], row["In its range"]) == (CORAL, "no")
    assert row["Error"].replace("−", "-").startswith("-50")


@pytest.mark.slow
def test_estimates_are_set_against_the_baseline(counted, tmp_path):
    base = counted[2][CORAL, "fp32"]
    half = base.model_copy(deep=True, update={"subject": "half", "id": "half"})
    half.model.name = "half"
    half.counts[0].estimate_ms /= 2
    edgemeter.report([made_up.save(tmp_path, base, half)], tmp_path / "r.md", baseline="Sequential")
    text = re.sub(r".*\]\(.*", "", (tmp_path / "r-details.md").read_text())
    (row,) = made_up.read_tables(text)["Estimated change against Sequential"]
    assert (row["Model"], row["Estimate"].replace("−", "-")[:3]) == ("half", "-50")


@pytest.mark.slow
def test_compare_tells_two_percent_from_none(emulation, tmp_path, capsys):
    old, new = export(tmp_path / "old"), export(tmp_path / "new", width=204)
    gate = ["--device", CORAL, "--max-slowdown", "1%"]
    same = call(capsys, "compare", old, shutil.copytree(old, tmp_path / "copy"), *gate)
    assert same.status == 0
    assert "instructions ×1.0000" in same.out
    assert call(capsys, "compare", old, new, *gate).status == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "runtime",
    ["ncnn", *(pytest.param(x, marks=pytest.mark.exhaustive) for x in ("tflite", "onnxruntime"))],
)
def test_a_profile_shares_out_the_instructions(runtime, emulation, tmp_path, capsys):
    bundle = export(tmp_path / "b", target="raspberry-pi", formats=["onnx", "tflite", "ncnn"])
    words = ["--device", "emulated:raspberry-pi-4", "--runtime", runtime]
    outcome = call(capsys, "profile", bundle, *words, "-o", tmp_path / "profile.csv")
    assert outcome.status == 0, outcome.err
    dearest, *_ = csv.DictReader((tmp_path / "profile.csv").read_text("utf-8-sig").splitlines())
    least = 64 * 200 * 24 * 32 / 4
    assert (dearest["module"], dearest["median_ms"]) == ("2", "")
    assert least < int(dearest["instructions"]) < 2 * least


@pytest.mark.slow
@pytest.mark.exhaustive
def test_another_tools_ncnn_file_gets_both_rows(emulation, tmp_path):
    """It declares fewer layers than it has, and finds no box, as ncnn's own benchmarks do."""
    (tmp_path / "net.param").write_text(DETECTOR)
    (tmp_path / "net.bin").write_bytes(bytes(4 + 4 * 512))
    results = bench([tmp_path / "net.param"], tmp_path / "results", devices=[PI_5])
    counts = {x.precision: x.counts[0].work.multiply_adds for x in results}
    assert counts.keys() == {"fp32", "fp16"}
    assert counts["fp16"] < counts["fp32"]


@pytest.mark.slow
def test_the_doctor_describes_the_emulation(emulation, capsys):
    outcome = call(capsys, "doctor", CORAL)
    assert outcome.status == 0
    for words in ("Cortex-A53", "2.7.0", "Edge TPU gets no estimate"):
        assert words in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": ["emulated:pi"]}, "Choose from emulated:coral"),
        ({"devices": [CORAL], "runtimes": "edgetpu"}, "edgetpu gets no estimate"),
        ({"devices": [CORAL], "python": "python3"}, "has a Python of its own"),
    ],
)
def test_what_cannot_be_emulated_is_refused(options, message, emulation, bundle, tmp_path):
    with pytest.raises(UsageError, match=message):
        bench([bundle], tmp_path, **options)


@pytest.mark.slow
def test_two_threads_get_no_estimate(emulation, bundle, tmp_path):
    with pytest.raises(EdgemeterError, match="more than one thread gets no estimate"):
        bench([bundle], tmp_path, devices=[CORAL], runtimes="ncnn", threads=[2])


def test_a_host_that_cannot_emulate_is_told_before_the_model_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(EdgemeterError, match=r"Linux for x86-64 .* this is Darwin"):
        edgemeter.run(["meter-xxs"], tmp_path, devices=[CORAL])


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({"dnf": ""}, "C compiler.*sudo dnf install -y gcc"),
        ({"cc": ""}, r"micromamba.*micro\.mamba\.pm/install\.sh"),
        ({"cc": "", "conda": "echo offline >&2; exit 1"}, "download qemu.*offline.*again"),
    ],
)
def test_a_failed_set_up_says_what_to_do(programs, message, emulation, tmp_path, monkeypatch):
    for name, text in programs.items():
        script(tmp_path / name, text)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    monkeypatch.setenv(installing.HOME_VARIABLE, str(tmp_path / "cache"))
    with pytest.raises(EdgemeterError, match=message):
        python_of(EMULATED_BOARDS["coral"])
    assert not list(tmp_path.glob("cache/qemu*"))
