"""The models that `shrink` kept, beside their original and the other converters' files of that.

    python -m benchmarks.arm.shrunk PEERS FOLDER TEST_DATA ORIGINAL RUN [--task TASK]

RUN is the folder of `edgemeter shrink ORIGINAL`, and TEST_DATA holds frames that it never saw.
PEERS is the environment that counts.py describes. Counts are of ncnn, or MNN, on a Cortex-A53.
"""

import argparse
import logging
import warnings
from pathlib import Path

import torch

from benchmarks.arm import peers
from benchmarks.arm.counts import BOARD, WHEELS
from benchmarks.arm.emulation import count
from benchmarks.interleaved import print_header, print_row
from edgemeter import bench, export_model
from edgemeter.models.loading import load_model
from edgemeter.models.trained import BEST_ONNX
from edgemeter.tasks.registry import task_named


def ours(model, folder, test_data, **options):
    """The bundle, its ncnn file's millions of instructions, and its first score."""
    bundle = export_model(model, folder, target="ncnn", blocks=["none"], **options)
    (file,), (whole,) = bundle.manifest.files, bundle.manifest.parts
    millions = count(BOARD, WHEELS["brought"], folder / file.path, folder / whole.sample)
    results = folder.with_name("results")
    (result,) = bench([folder], results, data=test_data, runtimes=["ncnn"], time_budget=0.5)
    metric = task_named(bundle.manifest.task.name).metrics[0]
    return bundle, millions, result.accuracy.metrics[metric.name]


def theirs(model, bundle, folder, environment):
    """The counts of the peers' files of the original, by the peer's name."""
    (whole,) = bundle.manifest.parts
    x = torch.tensor(bundle.sample(whole.name).inputs[0])
    source = load_model(model).module or Path(model).resolve()
    for name, convert in {"pnnx": peers.pnnx, "MNN": peers.mnn}.items():
        file = peers.converted(convert, source, x, folder / name, environment)
        if file.exists():
            yield name, count(BOARD, WHEELS["brought"], file, bundle.folder / whole.sample, 0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("peers", "folder", "test_data"):
        parser.add_argument(name, type=Path)
    parser.add_argument("original")
    parser.add_argument("run", type=Path)
    parser.add_argument("--task", help="where ORIGINAL does not state it")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    folder = given.folder.resolve()
    bundle, millions, whole_score = ours(
        given.original, folder / "original", given.test_data, task=given.task
    )
    metric = task_named(bundle.manifest.task.name).metrics[0]
    counts = dict(theirs(given.original, bundle, folder, given.peers))
    best_peer = min(x for x in counts.values() if not isinstance(x, str))

    def row(name, millions, score=whole_score):
        loss = f"{metric.merit(whole_score - score) / whole_score:+z.1%}"
        ratio = "" if isinstance(millions, str) else best_peer / millions
        print_row(name, millions, ratio, f"{score:.{metric.decimals}f}", loss)

    print_header("File", "M instructions", "Best peer / this", metric.heading, "Loss")
    for name, own in [*counts.items(), ("ours", millions)]:
        row(name, own)
    best = given.run / BEST_ONNX
    for file in sorted(given.run.glob("frontier/*.onnx")):
        is_best = best.exists() and best.read_bytes() == file.read_bytes()
        name = f"{file.stem}, chosen" if is_best else file.stem
        row(name, *ours(file, folder / file.stem, given.test_data)[1:])


if __name__ == "__main__":
    main()
