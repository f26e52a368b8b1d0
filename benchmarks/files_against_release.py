"""This checkout's files on x86, and the time to export them, beside an earlier release's.

    git worktree add ../release-1 a458e89
    python benchmarks/files_against_release.py ../release-1 FOLDER MODEL... [-- EXPORT_OPTION...]

Both run in this Python. Bundles that FOLDER already holds are kept, with their times. Give paths in
full.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
from interleaved import onnx_runner, pin_to_one_core, print_header, print_row, race, tflite_runner

HERE = Path(__file__).resolve().parents[1]
RUNNERS = {".onnx": onnx_runner, ".tflite": tflite_runner}


def export_seconds(checkout, folder, *arguments):
    """The processor time of the whole command, which a busy neighbour changes least."""
    record = folder.with_suffix(".seconds")
    if not record.exists():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "edgemeter", "export", *arguments, "-o", folder]
        settings = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
        subprocess.run(
            command, cwd=checkout, env=os.environ | settings, capture_output=True, check=True
        )
        record.write_text(str(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    return float(record.read_text())


def main(release, folder, *words):
    split = words.index("--") if "--" in words else len(words)
    checkouts, folder = {"old": Path(release).resolve(), "new": HERE}, Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    bundles = {x: [folder / f"{Path(x).stem}-{age}" for age in checkouts] for x in words[:split]}
    seconds = {
        model: [
            export_seconds(*x, model, *words[split + 1 :])
            for x in zip(checkouts.values(), pair, strict=True)
        ]
        for model, pair in bundles.items()
    }
    pin_to_one_core()
    photo = np.random.default_rng(0).standard_normal((1, 3, 192, 256), np.float32)
    print_header("Model", "Of", "Release", "Now", "Ratio")
    for model, (old, new) in bundles.items():
        before, after = seconds[model]
        print_row(Path(model).stem, "the export [s]", before, after, after / before)
        for file in sorted(old.glob("model.*")):
            runners = {x: RUNNERS[file.suffix](x / file.name, photo) for x in (old, new)}
            before, after = race(runners).values()
            print_row("", f"{file.name} [ms]", before, after, after / before)


if __name__ == "__main__":
    main(*sys.argv[1:])
