"""Pruned checkpoints, in float32 and int8, beside the plain float32 export of their original.

    python benchmarks/pruning.py FOLDER CALIBRATION TEST_DATA ORIGINAL PRUNED...

Bundles that FOLDER already holds are kept. Of each precision, the fastest file is scored.
"""

import logging
import sys
from pathlib import Path

import torch
from interleaved import onnx_runner, pin_to_one_core, print_header, print_row, race, tflite_runner

from edgemeter import export_model
from edgemeter.export.bundle import Bundle
from edgemeter.export.formats import FORMATS
from edgemeter.models.loading import load_model
from edgemeter.tasks.evaluation import open_dataset, preprocess, scorer_for
from edgemeter.tasks.images import resize

SHAPE, MAP_SIZE = (1, 3, 192, 256), (48, 64)
KINDS = {"float32": ("fp32",), "quantized": ("int8", "mixed")}


def bundle_of(checkpoint, folder, calibration):
    folder = folder / load_model(checkpoint).info.name
    if folder.exists():
        return Bundle.open(folder)
    options = {"blocks": ["none"], "precisions": ["fp32", "int8"], "calibration": calibration}
    return export_model(checkpoint, folder, **options)


def score(file, shape, frames, task):
    """At the original's map size, so that a smaller input gains nothing from smoother truth."""
    run, scorer = FORMATS[file.suffix[1:]].open(file.read_bytes()), scorer_for(task)
    for frame in (read() for read in frames.readers):
        depth = run([preprocess(frame.photo, task, shape)])[0][0, 0]
        scorer.add(resize(depth, *MAP_SIZE), frame.truth)
    return scorer.metrics()


def main(folder, calibration, test_data, original, *pruned):
    logging.disable(logging.WARNING)
    bundles = [bundle_of(each, Path(folder), calibration) for each in pruned]
    model, plain = load_model(original), Path(folder, "plain.onnx")
    torch.onnx.export(
        model.module, (torch.zeros(SHAPE),), plain, external_data=False, verbose=False
    )
    frames = open_dataset(test_data, model.task)
    shapes = {plain: SHAPE}
    for bundle in bundles:
        shape = bundle.sample("total").inputs[0].shape
        shapes |= {bundle.folder / file.path: shape for file in bundle.manifest.files}

    pin_to_one_core()
    runners = {".onnx": onnx_runner, ".tflite": tflite_runner}
    photos = {file: preprocess(frames[0].photo, model.task, x) for file, x in shapes.items()}
    times = race({file: runners[file.suffix](file, photo) for file, photo in photos.items()})
    macs = {plain: ""}
    for bundle in bundles:
        for precisions in KINDS.values():
            own = [
                bundle.folder / x.path for x in bundle.manifest.files if x.precision in precisions
            ]
            macs[min(own, key=times.get)] = bundle.manifest.model.macs / 1e6
    scores = [score(file, shapes[file], frames, model.task) for file in macs]
    print_header("File", "MMAC", "RMSE [cm]", "vs original", "δ1", "x86 [ms]", "vs plain")
    for (file, work), metrics in zip(macs.items(), scores, strict=True):
        change = f"{metrics['rmse_cm'] / scores[0]['rmse_cm'] - 1:+.1%}"
        accuracy = metrics["rmse_cm"], change, f"{metrics['delta1']:.3f}"
        print_row(
            file.relative_to(folder), work, *accuracy, times[file], times[plain] / times[file]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
