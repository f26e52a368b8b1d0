"""How often `compare` on an emulated board passes a copy, and fails a model with 2% more work.

    python -m benchmarks.arm.gate [REPEATS]

A busy process runs on every core meanwhile.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import nn

from benchmarks.interleaved import print_header, print_row
from edgemeter import export_model
from tests.weights import seed_weights


def export(folder, width):
    layers = [nn.Conv2d(3, 96, 1), nn.ReLU(), nn.Conv2d(96, width, 1), nn.ReLU()]
    model = seed_weights(nn.Sequential(*layers, nn.Conv2d(width, 96, 1)))
    options = {"input_shapes": [(1, 3, 16, 24)], "formats": ["tflite", "ncnn"], "blocks": ["none"]}
    return export_model(model, folder, target="coral", **options).folder


def compare(old, new, counts):
    """Whether the gate passes. Adds the old bundle's instructions in each runtime to `counts`."""
    command = [sys.executable, "-m", "edgemeter", "compare", old, new, "--json"]
    command += ["--device", "emulated:coral", "--max-slowdown", "1%"]
    ended = subprocess.run(command, capture_output=True, text=True)
    for verdict in json.loads(ended.stdout)["verdicts"]:
        if verdict.get("check") == "instructions":
            counts[verdict["row"]].append(verdict["old"])
    return ended.returncode == 0


def main(repeats=20):
    spin = [sys.executable, "-c", "while True: pass"]
    busy = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    counts = defaultdict(list)
    try:
        with TemporaryDirectory() as scratch:
            old = export(Path(scratch, "old"), 400)
            rivals = {
                "a copy": shutil.copytree(old, Path(scratch, "copy")),
                "2% more MACs": export(Path(scratch, "wider"), 408),
            }
            print_header("Against", "Passed")
            for name, new in rivals.items():
                passed = sum(compare(old, new, counts) for _ in range(int(repeats)))
                print_row(name, f"{passed} of {repeats}")
    finally:
        for process in busy:
            process.kill()
    for row, values in counts.items():
        print(f"{row}: {len(values)} counts, from {min(values):,} to {max(values):,}")


if __name__ == "__main__":
    main(*sys.argv[1:])
