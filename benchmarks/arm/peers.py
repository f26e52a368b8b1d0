"""The other converters. Each writes a module's file into a folder, and returns its path."""

import os
import subprocess

import numpy as np
import torch


def plain(module, x, folder, tools):
    """PyTorch's own export, at the opset that we write for onnxruntime 1.10."""
    torch.onnx.export(module, (x,), folder / "plain.onnx", opset_version=13, dynamo=False)
    return folder / "plain.onnx"


def onnx2tf(module, x, folder, tools):
    # It downloads these photos for a check of its own, unless they are there.
    photos = np.random.default_rng(0).random((20, 128, 128, 3), np.float32)
    np.save(folder / "calibration_image_sample_data_20x128x128x3_float32.npy", photos)
    _run(folder, tools, "onnx2tf", "-i", plain(module, x, folder, tools), "-o", ".", "-n")
    return folder / "plain_float32.tflite"


def pnnx(module, x, folder, tools):
    torch.jit.trace(module, x).save(folder / "traced.pt")
    (program,) = tools.glob("lib/*/site-packages/pnnx/pnnx")
    shape = ",".join(map(str, x.shape))
    _run(folder, tools, program, "traced.pt", f"inputshape=[{shape}]", "fp16=0")
    return folder / "traced.ncnn.param"


def mnn(module, x, folder, tools):
    # The library itself: the `mnnconvert` command also reports each use to its makers.
    convert = "import sys, _tools; _tools.mnnconvert(sys.argv)"
    files = "--modelFile", plain(module, x, folder, tools), "--MNNModel", "theirs.mnn"
    _run(folder, tools, "python", "-c", convert, "-f", "ONNX", *files)
    return folder / "theirs.mnn"


def _run(folder, tools, *command):
    path = {"PATH": f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, cwd=folder, env=os.environ | path, capture_output=True, check=False)
