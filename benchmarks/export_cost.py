"""Time and peak memory of `edgemeter export` beside a plain torch.onnx.export, as commands."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from interleaved import print_header, print_row

PLAIN = """
import sys, torch
from edgemeter.models.registry import ARCHITECTURES
model = ARCHITECTURES[sys.argv[1]]
torch.onnx.export(model.build(), (torch.randn(model.input_shape),), sys.argv[2])
"""
ENCODER = """
import torch
def make():
    layer = lambda: torch.nn.TransformerEncoderLayer(384, 6, 1536, batch_first=True)
    return torch.nn.Sequential(*(layer() for _ in range({layers}))), torch.randn(1, 197, 384)
"""


def cost(*command):
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss // 1024


def export_cost(*arguments):
    return cost(sys.executable, "-m", "edgemeter", "export", *arguments)


def main():
    print_header("Model", "Plain [s]", "Ours, with blocks [s]", "Ratio", "Our peak [MB]")
    for name in ("meter-xxs", "meta-meter-xxs", "pyra-meter-xxs"):
        with tempfile.TemporaryDirectory() as folder:
            plain, _ = cost(sys.executable, "-c", PLAIN, name, f"{folder}/plain.onnx")
            ours, peak = export_cost(name, "--format", "onnx", "-o", f"{folder}/bundle")
        print_row(name, plain, ours, ours / plain, peak)

    print()
    print_header("Layers", "Parameters [M]", "For coral, with blocks [s]", "Peak [MB]")
    for layers in (1, 4, 40):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "encoder.py").write_text(ENCODER.format(layers=layers))
            seconds, peak = export_cost(
                f"{folder}/encoder.py:make", "--target", "coral", "-o", f"{folder}/bundle"
            )
            manifest = json.loads(Path(folder, "bundle/manifest.json").read_text())
        print_row(layers, manifest["model"]["parameters"] / 1e6, seconds, peak)


if __name__ == "__main__":
    main()
