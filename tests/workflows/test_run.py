import re
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from torch import nn

import edgemeter
from edgemeter.errors import UsageError
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.workflows.run import distinct_names
from tests import quick
from tests.devices.bundles import IMAGE, write_onnx
from tests.reports.made_up import read_tables
from tests.standins.jetson import jetson


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        (["/a/best.pt", "/b/best.pt", "/b/last.pt"], ["a/best", "b/best", "last"]),
        (["/a/best.pt", "/a/best.pth"], ["a/best", "a/best-2"]),
        (["net", "net", "net-2", "net"], ["net", "net-3", "net-2", "net-4"]),
    ],
)
def test_models_get_distinct_names(sources, names):
    assert distinct_names([ModelInfo(name=Path(s).stem, source=s) for s in sources]) == names


def test_the_public_names_exist_and_no_others_appear():
    assert all(callable(getattr(edgemeter, name)) for name in edgemeter.__all__)
    assert not hasattr(edgemeter, "measure")


@pytest.mark.slow
def test_the_manuals_python_examples_run(capsys, monkeypatch, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "python-api.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    rows = read_tables(capsys.readouterr().out)["Table 2: time in each block"]
    assert [(row["Model"], row["Runtime"], row["local T1"][0].isdigit()) for row in rows] == [
        ("Sequential", "onnxruntime fp32", True),
        ("Sequential", "tflite fp32", True),
        ("Sequential", "torch fp32", True),
    ]
    assert "Sequential,local,onnxruntime,fp32,total," in (tmp_path / "report.csv").read_text()


@pytest.mark.slow
def test_an_onnx_model_runs_in_whatever_each_device_has(tmp_path, sshd, coral_python):
    model = tmp_path / "net.onnx"
    write_onnx(model, [make_node("Softmax", ["x"], ["y"], axis=1)], {"x": IMAGE}, {"y": IMAGE})
    with pytest.raises(UsageError, match="no PyTorch module"):
        quick.run(model, tmp_path / "out", runtimes=["onnxruntime", "torch"])
    markdown = quick.run(
        model,
        tmp_path / "out",
        devices=["local", sshd.alias],
        python=str(coral_python),
        ssh_config=sshd.config,
    )
    assert {path.name for path in (tmp_path / "out/bundles").iterdir()} == {"net.host", "net.coral"}
    rows = read_tables(markdown)["Exported files against the source ONNX file"]
    assert [(row["Device"], row["Runtime"], float(row["Error, total"]) < 1e-5) for row in rows] == [
        ("local", "onnxruntime fp32", True),
        ("local", "tflite fp32", True),
        (sshd.alias, "tflite fp32", True),
    ]


@pytest.mark.slow
def test_a_target_without_int8_gets_its_other_precisions(tmp_path, tx1_python):
    model = tmp_path / "net.onnx"
    write_onnx(model, [make_node("Relu", ["x"], ["y"])], {"x": IMAGE}, {"y": IMAGE})
    notes, progress = [], Progress()
    progress.note = notes.append
    np.save(tmp_path / "inputs.npy", np.random.default_rng(0).random((2, *IMAGE[1:]), np.float32))
    int8 = {"precisions": ["int8"], "calibration": tmp_path / "inputs.npy"}
    markdown = quick.run(
        model, tmp_path / "out", python=jetson(tmp_path, tx1_python), progress=progress, **int8
    )
    assert any("gets no int8 files, but only fp32, fp16. A TX1" in note for note in notes)
    assert [row["Runtime"] for row in read_tables(markdown)["Table 1: total time"]] == [
        "onnxruntime fp32",
        "tensorrt fp16",
        "tensorrt fp32",
    ]


def test_the_edge_tpus_needs_are_checked_before_anything_is_exported(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="Add int8 to --precision"):
        quick.run("meter-xxs", tmp_path, runtimes=["edgetpu"])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(edgemeter.EdgemeterError, match="edgetpu_compiler is not on PATH"):
        quick.run("meter-xxs", tmp_path, runtimes=["edgetpu"], precisions=["int8"])


@pytest.mark.slow
def test_a_board_with_only_an_old_onnxruntime_keeps_int8(tmp_path, tx1_python):
    model, weights = tmp_path / "net.onnx", {"w": np.eye(8, 3, dtype=np.float32)[..., None, None]}
    write_onnx(
        model, [make_node("Conv", ["x", "w"], ["y"])], {"x": IMAGE}, {"y": (1, 8, 12, 16)}, weights
    )
    np.save(tmp_path / "inputs.npy", np.random.default_rng(0).standard_normal((4, *IMAGE[1:]), "f"))
    int8 = {"precisions": ["int8"], "calibration": tmp_path / "inputs.npy", "quick": True}
    markdown = quick.run(model, tmp_path / "out", python=tx1_python, **int8)
    rows = read_tables(markdown)["Exported files against the source ONNX file"]
    assert [(row["Runtime"], float(row["Error, total"]) < 0.02) for row in rows] == [
        ("onnxruntime int8", True),
        ("onnxruntime mixed", True),
    ]
    assert ("target onnxruntime-1.10" in markdown, "TX1" in markdown) == (True, False)


@pytest.mark.slow
def test_several_resolutions_are_rows_of_one_table(tmp_path):
    options = {"resolutions": [(8, 12), (16, 24)], "formats": ["onnx"], "runtimes": ["onnxruntime"]}
    markdown = quick.run(nn.Conv2d(3, 2, 1), tmp_path, **options)
    rows = read_tables(markdown)["Table 1: total time"]
    assert sorted(row["Model"] for row in rows) == ["Conv2d 16x24", "Conv2d 8x12"]
    assert list(rows[0])[2:] == ["T local [ms]"]
    for name in ("report.md", "report.html", "report.csv"):
        assert "1x3x16x24" in (tmp_path / name).read_text("utf-8")
