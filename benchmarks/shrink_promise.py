"""How often `shrink` keeps its budget on unseen frames: seeded runs on the demo's rooms.

    python -m benchmarks.shrink_promise FOLDER [--seeds 0 1 ...] [--minutes 3]

Each run has its own validation rooms, since their luck is what the margin is for. Runs that FOLDER
already holds are kept.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.interleaved import print_header, print_row
from edgemeter import shrink
from edgemeter.compression.folder import STATE
from edgemeter.compression.onnx_files import answering
from edgemeter.demo.rendering import render, write_png
from edgemeter.demo.rooms import furnish
from edgemeter.demo.running import WEIGHTS
from edgemeter.device_agents.heap import hold_heap_steady
from edgemeter.models.loading import load_model
from edgemeter.options.export import ExportOptions
from edgemeter.progress import SILENT
from edgemeter.schemas.shrinking import ShrinkState
from edgemeter.tasks.registry import open_dataset, scorer_for
from edgemeter.workflows.shrink import NoSmallerModel
from edgemeter.workflows.source import Source

MODEL = WEIGHTS / "meta-meter-xxs.safetensors"
BUDGET = 0.03
PHOTOS, VALIDATION, UNSEEN = 300, 60, 400
FIRST_STREAM = 100  # of rooms, past those that the demo's weights were trained on


def rooms(folder, stream, count):
    for index in range(count):
        if not (depth_file := folder / f"{index:05}_depth.png").exists():
            photo, depth = render(furnish(np.random.default_rng([FIRST_STREAM + stream, index])))
            write_png(folder / f"{index:05}_colors.png", photo)
            write_png(depth_file, (depth * 1000).round().astype(np.uint16))
    return folder


def rmse_of(model, frames):
    scorer = scorer_for(model.spec)
    for read in open_dataset(frames, "depth").readers:
        frame = read()
        scorer.add(model.outputs(frame.photo), frame)
    return scorer.metrics()["rmse_cm"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--minutes", type=float, default=3)
    given = parser.parse_args()
    hold_heap_steady()
    photos = rooms(given.folder / "photos", 0, PHOTOS)
    unseen = rooms(given.folder / "unseen", 1, UNSEEN)
    whole = rmse_of(Source(load_model(MODEL), ExportOptions(), SILENT).answering(), unseen)
    print_header("Seed", "Original / chosen, in instructions", "Loss on unseen rooms", "Kept")
    for seed in given.seeds:
        validation = rooms(given.folder / f"validation-{seed}", 2 + seed, VALIDATION)
        options = {"minutes": given.minutes, "max_accuracy_loss": BUDGET, "seed": seed}
        options |= {"validation": validation, "device": "emulated:coral", "runtime": "ncnn"}
        try:
            best = shrink(MODEL, photos, run := given.folder / f"run-{seed}", **options)
        except NoSmallerModel:
            print_row(seed, "none", "", "")
            continue
        trials, content = ShrinkState.load(run / STATE).trials, best.read_bytes()
        kept = (x for x in run.glob("frontier/*.onnx") if x.read_bytes() == content)
        chosen = trials[int(next(kept).stem.removeprefix("model-"))]
        loss = rmse_of(answering(content, load_model(best).task), unseen) / whole - 1
        ratio = trials[0].time.instructions / chosen.time.instructions
        print_row(seed, ratio, f"{loss:+z.1%}", "yes" if loss <= BUDGET else "NO")


if __name__ == "__main__":
    main()
