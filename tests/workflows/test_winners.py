"""What `run` records for infer.py, and the time of a whole frame."""

import csv
import json
import runpy
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image

import edgemeter
from edgemeter.export.infer import choosing
from edgemeter.reports.analysis.choices import accurate
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.schemas.results import Accuracy, Result
from edgemeter.schemas.winners import Winners
from tests import quick
from tests.reports.made_up import device_with, read_tables
from tests.standins.programs import STANDINS, infer_command, standin_program
from tests.stored import results_of
from tests.tasks.boxes import INPUT, OBJECTS, SquareFinder, photo_of

pytestmark = pytest.mark.slow
WITH_FRAMES = replace(quick.SAMPLING, times_frames=True)
DETECTOR = {"input_shapes": [INPUT], "task": "detection"}


def test_the_winner_of_all_runs_in_a_folder_starts_and_its_frame_is_timed(tmp_path):
    def run(runtime, **options):
        options |= {"runtimes": [runtime], "sampling": WITH_FRAMES, "formats": ["onnx", "tflite"]}
        return edgemeter.run(SquareFinder(), tmp_path, **DETECTOR, **options)

    run("tflite")
    tables = read_tables(run("onnxruntime"))
    (bundle,) = (tmp_path / "bundles").iterdir()
    (ranking,) = Winners.load(bundle / "winners.json").rankings
    assert {entry.runtime for entry in ranking.entries} == {"tflite", "onnxruntime"}
    opened = runpy.run_path(str(bundle / "infer.py"))["Model"]
    assert opened().runtime == min(ranking.entries, key=lambda entry: entry.ms).runtime

    (shown,) = next(rows for title, rows in tables.items() if "whole frame" in title)
    (row,) = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    steps = float(row["preprocessing_ms"]), float(row["decoding_ms"])
    assert 0 < min(steps) <= max(steps) < float(row["frame_ms"])
    assert float(shown["Frames a second"]) == pytest.approx(1000 / float(row["frame_ms"]), 0.01)
    before = results_of(tmp_path / "results")
    run("onnxruntime")
    assert results_of(tmp_path / "results") == before

    (bundle / "infer_modules/tasks/resizing.py").write_text("raise SystemExit")
    options = {"runtimes": ["onnxruntime"], "sampling": WITH_FRAMES}
    (result,) = edgemeter.bench([bundle], tmp_path / "other", **options)
    assert (result.frame, result.failures) == (None, {})  # that is not the code that we would time


def test_a_brought_runtime_goes_along_with_its_numpy(sshd, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(STANDINS / "index"))
    python = standin_program("tx1-stock", "python")
    board = {"devices": [sshd.alias], "ssh_config": sshd.config, "python": str(python)}
    options = {"bring": ["onnxruntime"], "sampling": WITH_FRAMES, **DETECTOR, **board}
    edgemeter.run(SquareFinder(), tmp_path / "out", **options)
    assert results_of(tmp_path / "out/results")[0].frame is None  # it has no Pillow
    (bundle,) = (tmp_path / "out/bundles").iterdir()
    copy = shutil.copytree(bundle, tmp_path / "on the board")
    Image.fromarray(photo_of(OBJECTS[1])).save(photo := tmp_path / "a.png")
    command = infer_command(python, "3.6", copy / "infer.py", photo)
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith(
        "[24, 0, 32, 8]\n"
    )

    edgemeter.export_model(SquareFinder(), bundle, **DETECTOR)
    assert not {"wheels", "winners.json"} & {path.name for path in bundle.iterdir()}


def namespaces(fields):
    return json.loads(json.dumps(fields), object_hook=lambda own: SimpleNamespace(**own))


@pytest.mark.parametrize(
    ("board", "known_by", "expected"),
    [
        ("Pi 5 Rev 1.1", "", ["ncnn fp16", "edgetpu int8", "ncnn fp32", "tflite fp32"]),
        ("Pi 5 Rev 1.1", "pi 5", ["ncnn fp16", "ncnn fp32", "tflite fp32"]),
        ("Pi 4", "", ["edgetpu int8", "ncnn fp32", "tflite fp32", "tflite int8"]),
    ],
)
def test_the_order_in_which_files_are_tried(board, known_by, expected):
    usual = {"precisions": ["fp32", "int8"], "builds_engines": False}
    runtimes = [
        {"name": name, "format": name, "is_accelerator": name == "edgetpu", **usual}
        for name in ("edgetpu", "ncnn", "tflite")
    ]
    kinds = [("tflite", "int8"), ("tflite", "fp32"), ("ncnn", "fp32"), ("edgetpu", "int8")]
    files = [
        {
            "path": name + precision,
            "format": name,
            "precision": precision,
            "runtime": None,
            "fault": None,
        }
        for name, precision in kinds
    ]
    entries = [
        {"runtime": "tflite", "precision": "int8", "file": "tfliteint8", "keeps_accuracy": False},
        {"runtime": "ncnn", "precision": "fp16", "file": "ncnnfp32", "keeps_accuracy": True},
    ]
    entries = [entry | {"threads": 1, "is_brought": False} for entry in entries]
    ranking = {"machine": "aarch64", "board": "Pi 5", "known_by": known_by, "entries": entries}
    here = SimpleNamespace(machine="aarch64", board=board, cpu="Cortex")
    found = choosing._ranking(namespaces({"rankings": [ranking]}), here)
    manifest = namespaces({"program": {"runtimes": runtimes}, "files": files})
    tried = (f"{x.runtime.name} {x.precision}" for x in choosing._choices(manifest, found, ""))
    assert list(dict.fromkeys(tried)) == expected


def test_a_precision_that_lost_on_one_board_wins_on_none():
    def result(precision, top1=None):
        scores = top1 and Accuracy(data="d", frames=9, metrics={"top1": top1})
        model, rest = ModelInfo(name="m"), {"command": "", "measured_at": "", "timings": []}
        kind = {"target": "host", "runtime": "tflite", "precision": precision}
        return Result(model=model, device=device_with({}).facts, accuracy=scores, **kind, **rest)

    results = [result("fp32", 0.7), result("int8", 0.6), result("int8"), result("fp16")]
    assert accurate(results) == [results[0], results[3]]
