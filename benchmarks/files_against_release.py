"""This checkout's float32 files for x86, and the time to export them, beside an earlier release's.

    git worktree add ../release-1 a458e89
    python benchmarks/files_against_release.py ../release-1 FOLDER MODEL...

Both run in this Python. Bundles that FOLDER already holds are kept, with their times.
"""

import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from interleaved import onnx_runner, pin_to_one_core, print_header, print_row, race, tflite_runner

HERE = Path(__file__).resolve().parents[1]
RUNNERS = {"model.fp32.onnx": onnx_runner, "model.fp32.tflite": tflite_runner}


def export_seconds(checkout, model, folder):
    """The processor time of the whole command, which a busy neighbour hardly changes."""
    record = folder.with_suffix(".seconds")
    if not record.exists():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "edgemeter", "export", model, "-o", folder]
        settings = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
        subprocess.run(
            command, cwd=checkout, env=os.environ | settings, capture_output=True, check=True
        )
        record.write_text(str(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    return float(record.read_text())


def main(release, folder, *models):
    checkouts, folder = {"old": Path(release).resolve(), "new": HERE}, Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    seconds = {
        model: [export_seconds(x, model, folder / f"{model}-{age}") for age, x in checkouts.items()]
        for model in models
    }
    pin_to_one_core()
    photo, rows = np.random.default_rng(0).standard_normal((1, 3, 192, 256), np.float32), []
    print_header("Model", "Export time, of the release's", "ONNX speed-up", "TFLite speed-up")
    for model, (old, new) in seconds.items():
        rows.append([new / old])
        for name, runner in RUNNERS.items():
            times = race({x: runner(folder / f"{model}-{x}" / name, photo) for x in checkouts})
            rows[-1].append(times["old"] / times["new"])
        print_row(model, *rows[-1])
    print_row("geometric mean", *map(statistics.geometric_mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
