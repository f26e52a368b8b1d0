"""--bring, with the real pip and the real runtimes, from a folder of wheels."""

import subprocess
import zipfile

import numpy as np
import pytest
import torch

import edgemeter
from edgemeter.backends.onnxruntime.backend import ONNXRUNTIME
from edgemeter.devices import bringing
from edgemeter.devices.bringing import download_wheels
from edgemeter.devices.foreign_pip import platform_tags
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.progress import SILENT
from edgemeter.schemas.bundle import Sample
from edgemeter.schemas.winners import Winners
from tests.cli.calls import call
from tests.devices.bundles import make_bundle
from tests.quick import bench, run
from tests.reports.made_up import device_with
from tests.standins.programs import STANDINS, standin_program
from tests.stored import results_of
from tests.weights import seed_weights


@pytest.fixture(autouse=True)
def only_local_wheels(monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(STANDINS / "index"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def run_small_model(out, **options):
    layers = torch.nn.Conv2d(3, 8, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(8, 4, 3)
    run([seed_weights(torch.nn.Sequential(*layers))], out, input_shapes=[(1, 3, 8, 8)], **options)
    return results_of(out / "results")


def through(sshd, python):
    return {"devices": [sshd.alias], "ssh_config": sshd.config, "python": str(python)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("core", "precisions"),
    [
        pytest.param("cortex-a53", ["fp32"], marks=pytest.mark.exhaustive),
        ("cortex-a76", ["fp16", "fp32"]),
    ],
)
def test_an_arm_board_with_only_numpy_gets_ncnn(core, precisions, bare_arm_pythons, sshd, tmp_path):
    emulated = bare_arm_pythons[core]
    board = through(sshd, emulated) | {"blocks": ["2"]}
    results = run_small_model(tmp_path / "out", bring=["ncnn"], **board)

    assert sorted(result.precision for result in results) == precisions
    for result in results:
        assert (result.device.machine, result.runtime) == ("aarch64", "ncnn")
        assert [timing.part for timing in result.timings] == ["total", "T1"]
        least, most = (1e-5, 1e-2) if result.precision == "fp16" else (0, 1e-5)
        assert all(least <= timing.parity < most for timing in result.timings)
    assert subprocess.run([emulated, "-c", "import ncnn"], capture_output=True).returncode

    (bundle,) = (tmp_path / "out/bundles").iterdir()
    winners = Winners.load(bundle / "winners.json")
    winners.rankings[0].entries.sort(key=lambda entry: entry.precision)  # qemu's fp16 is slow
    winners.save(bundle / "winners.json")
    sample = Sample.load(bundle / "samples/total.npz")
    np.save(tmp_path / "x.npy", sample.inputs[0])
    command = [emulated, bundle / "infer.py", tmp_path / "x.npy", "-o", tmp_path / "y.npz"]
    assert f"ncnn {precisions[0]}" in subprocess.run(command, capture_output=True, text=True).stderr
    error = np.abs(np.load(tmp_path / "y.npz")["arr_0"] - sample.outputs[0]).max()
    assert (1e-5 < error < 1e-2) if precisions[0] == "fp16" else error < 1e-5


@pytest.mark.slow
def test_a_stock_tx1_gets_its_cpu_row_from_one_flag(sshd, tmp_path, monkeypatch):
    board = through(sshd, standin_program("tx1-stock", "python"))
    bundle = make_bundle(tmp_path / "b")
    with pytest.raises(EdgemeterError, match="--bring onnxruntime"):
        bench([bundle], tmp_path / "out", **board)
    (result,) = bench([bundle], tmp_path / "out", bring=["ONNXRuntime"], **board)
    assert result.device.runtimes == {"onnxruntime": "1.10.0"}
    assert result.timings[0].parity < 1e-6

    monkeypatch.setattr(bringing, "_run_pip", lambda *_: pytest.fail("It was downloaded again"))
    bench([bundle], tmp_path / "out", bring=["onnxruntime"], **board)


@pytest.mark.slow
def test_a_brought_tflite_is_a_row_beside_the_boards_own(coral_python, sshd, tmp_path):
    board = through(sshd, coral_python)
    results = run_small_model(tmp_path / "out", bring=["tflite"], **board)
    versions = {result.runtime_label: result.device.runtimes[result.runtime] for result in results}
    assert versions == {"tflite": "2.5.3 (tensorflow)", "tflite-brought": "2.11.0 (tflite_runtime)"}
    assert "tflite-brought" in (tmp_path / "out/report.md").read_text()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_an_arm_board_with_only_numpy_gets_pytorch(bare_arm_pythons, sshd, tmp_path):
    board = through(sshd, bare_arm_pythons["cortex-a53"])
    (result,) = run_small_model(tmp_path / "out", bring=["torch"], blocks=["2"], **board)
    assert (result.device.machine, result.runtime) == ("aarch64", "torch")
    assert [timing.part for timing in result.timings] == ["total", "T1"]
    assert result.timings[0].parity < 1e-5


@pytest.mark.slow
def test_a_runtime_with_no_wheel_for_the_board_is_named(tmp_path):
    python = str(standin_program("tx1-stock", "python"))
    with pytest.raises(
        EdgemeterError, match=r"Cannot download ncnn .*Python 3\.6.*--runtime-wheels"
    ):
        bench([make_bundle(tmp_path / "b")], tmp_path / "out", python=python, bring=["ncnn"])


@pytest.mark.slow
def test_the_doctor_says_when_bringing_pays(bare_arm_pythons, capsys):
    outcome = call(capsys, "doctor", "local", "--python", bare_arm_pythons["cortex-a53"])
    assert "--bring ncnn is likely to pay" in " ".join(outcome.out.split())


def test_only_runtimes_that_come_as_wheels_can_be_brought(tmp_path):
    with pytest.raises(UsageError, match=r"cannot bring 'tensorrt'. Choose from .*ncnn"):
        edgemeter.bench([make_bundle(tmp_path / "b")], tmp_path / "out", bring="tensorrt")


def test_wheels_suit_the_boards_glibc():
    tags = platform_tags("aarch64", "2.27")
    assert tags[0] == "manylinux_2_27_aarch64"
    assert "manylinux2014_aarch64" in tags
    assert "manylinux_2_28_aarch64" not in tags


def empty_wheel(folder, package, version, machine):
    path = folder / f"{package}-{version}-cp310-cp310-manylinux_2_28_{machine}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
        wheel.writestr(f"{package}-{version}.dist-info/METADATA", metadata)
        wheel.writestr(f"{package}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "newest", "brought"),
    [
        ("aarch64", "1.26.0", "1.20.1"),
        ("aarch64", "1.27.0", "1.27.0"),
        ("x86_64", "1.26.0", "1.26.0"),
    ],
)
def test_arm_gets_no_onnxruntime_that_needs_all_cores(
    machine, newest, brought, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    empty_wheel(tmp_path, "numpy", "1.26.4", machine)
    for version in ("1.20.1", "1.21.0", "1.23.2", newest):
        empty_wheel(tmp_path, "onnxruntime", version, machine)
    board = {"machine": machine, "python": "3.10.12", "glibc": "2.35"}
    facts = device_with({}).facts.model_copy(update=board)
    wheels = download_wheels(ONNXRUNTIME, facts, SILENT)
    assert [wheel.name.split("-")[1] for wheel in wheels] == ["1.26.4", brought]
