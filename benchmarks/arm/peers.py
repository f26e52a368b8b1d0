"""The other converters. Each writes a model's file into a folder, and returns its path.

A model is a PyTorch module, or the path of an ONNX file.
"""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import torch


def plain(module, x, folder, tools):
    """PyTorch's own export, at the first opset with attention, which onnxruntime 1.10 loads."""
    if isinstance(module, Path):
        shutil.copyfile(module, folder / "plain.onnx")
    else:
        torch.onnx.export(module, (x,), folder / "plain.onnx", opset_version=14, dynamo=False)
    return folder / "plain.onnx"


def onnx2tf(module, x, folder, tools):
    # It downloads these photos for a check of its own, unless they are there.
    photos = np.random.default_rng(0).random((20, 128, 128, 3), np.float32)
    np.save(folder / "calibration_image_sample_data_20x128x128x3_float32.npy", photos)
    _run(folder, tools, "onnx2tf", "-i", plain(module, x, folder, tools), "-o", ".", "-n")
    return folder / "plain_float32.tflite"


def pnnx(module, x, folder, tools):
    if isinstance(module, Path):
        source = shutil.copyfile(module, folder / "traced.onnx")
    else:
        torch.jit.trace(module, x).save(source := folder / "traced.pt")
    (program,) = tools.glob("lib/*/site-packages/pnnx/pnnx")
    shape = ",".join(map(str, x.shape))
    _run(folder, tools, program, source.name, f"inputshape=[{shape}]", "fp16=0")
    return folder / "traced.ncnn.param"


def mnn(module, x, folder, tools):
    # The library itself: the `mnnconvert` command also reports each use to its makers.
    convert = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    files = "--modelFile", plain(module, x, folder, tools), "--MNNModel", "theirs.mnn"
    _run(folder, tools, "python", "-c", convert, "-f", "ONNX", *files)
    return folder / "theirs.mnn"


def converted(convert, module, x, folder, tools):
    """The path of a converter's file, which is written unless `folder` has a record of it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (record := folder / "converted.txt").exists():
        record.write_text(convert(module, x, folder, tools.resolve()).name)
    return folder / record.read_text()


def _run(folder, tools, *command):
    path = {"PATH": f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, cwd=folder, env=os.environ | path, capture_output=True, check=False)
