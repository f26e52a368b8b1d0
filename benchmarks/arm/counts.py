"""The millions of instructions in one inference on a Cortex-A53, beside the other converters'.

    python -m venv /tmp/peers
    /tmp/peers/bin/pip install onnx2tf==1.29.24 MNN==3.6.1
    /tmp/peers/bin/pip install --no-deps pnnx
    python -m benchmarks.arm.counts /tmp/peers FOLDER MODEL... [--calibration DATA] [--only TEXT]

Files that FOLDER already holds are kept.
"""

import argparse
import logging
import warnings
from pathlib import Path

import torch

from benchmarks.arm import peers
from benchmarks.arm.emulation import MNN, count
from benchmarks.interleaved import print_header, print_row
from edgemeter import export_model
from edgemeter.boards.emulated import EMULATED_BOARDS
from edgemeter.models.loading import load_model
from edgemeter.schemas.bundle import Bundle

BOARD = EMULATED_BOARDS["coral"]
WHEELS = {
    "shipped": ["tflite-runtime==2.7.0", "onnxruntime==1.10.0"],
    "brought": ["tflite-runtime==2.11.0", BOARD.runtimes["ncnn"], MNN],
    "current": ["onnxruntime==1.19.2"],  # the last for this Python
}
TFLITE = {
    "onnx2tf": peers.onnx2tf,
    "ours": ("coral", "tflite", "fp32"),
    "ours, int8": ("coral", "tflite", "int8"),
    "ours, mixed": ("coral", "tflite", "mixed"),
}
# Each runtime's wheels, and its files: a peer's converter, or our target, format and precision.
ROWS = {
    "TFLite as shipped": ("shipped", TFLITE),
    "onnxruntime 1.10": ("shipped", {"plain": peers.plain, "ours": ("jetson-tx1", "onnx", "fp32")}),
    "onnxruntime 1.19": (
        "current",
        {
            "plain": peers.plain,
            "ours for host": ("host", "onnx", "fp32"),
            "ours for raspberry-pi": ("raspberry-pi", "onnx", "fp32"),
        },
    ),
    "TFLite 2.11": ("brought", TFLITE),
    "ncnn or MNN": (
        "brought",
        {"MNN": peers.mnn, "pnnx": peers.pnnx, "ours": ("ncnn", "ncnn", "fp32")},
    ),
}
QUANTIZED_TOLERANCE = 1.0  # samples are noise, which is far from the calibration's photos


class Counter:
    """Writes one model's files as they are needed, and counts them."""

    def __init__(self, model, arguments):
        self.source, self.model, self.arguments = model, load_model(model), arguments
        self.folder = arguments.folder.resolve() / self.model.info.name

    def bundle(self, target):
        if (self.folder / target).exists():
            return Bundle.open(self.folder / target)
        options = {"blocks": [] if self.arguments.blocks else ["none"], "precisions": ["fp32"]}
        if target == "coral" and self.arguments.calibration:
            options |= {"precisions": ["fp32", "int8"], "calibration": self.arguments.calibration}
        return export_model(self.source, self.folder / target, target=target, **options)

    def ours(self, kind, target, *wanted):
        bundle = self.bundle(target)
        # A file for one runtime comes after the general one, and replaces it.
        files = {x.part: x for x in bundle.manifest.files if (x.format, x.precision) == wanted}
        tolerance = 1e-3 if wanted[1] == "fp32" else QUANTIZED_TOLERANCE
        return [
            count(
                BOARD,
                WHEELS[kind],
                bundle.folder / files[x.name].path,
                bundle.folder / x.sample,
                tolerance,
            )
            for x in bundle.manifest.parts
            if x.name in files
        ]

    def theirs(self, kind, convert):
        bundle = self.bundle("ncnn")
        for part in bundle.manifest.parts:
            folder = self.folder / convert.__name__ / part.name
            module = self.model.module.get_submodule(part.module)
            x = torch.tensor(bundle.sample(part.name).inputs[0])
            file = peers.converted(convert, module, x, folder, self.arguments.peers)
            sample = bundle.folder / part.sample
            yield count(BOARD, WHEELS[kind], file, sample) if file.exists() else "no file"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peers", type=Path, help="the environment with the other converters")
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+", help="checkpoints or built-in names")
    parser.add_argument("--calibration", type=Path, help="adds the quantized files")
    parser.add_argument("--only", default="", help="the rows whose 'runtime, file' has this text")
    parser.add_argument("--no-blocks", dest="blocks", action="store_false")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print_header("Model", "Runtime", "File", "Whole [M instructions]", "Blocks [M instructions]")
    for counter in (Counter(model, arguments) for model in arguments.models):
        for runtime, (kind, files) in ROWS.items():
            for name, how in (
                (k, v) for k, v in files.items() if arguments.only in f"{runtime}, {k}"
            ):
                counts = counter.theirs(kind, how) if callable(how) else counter.ours(kind, *how)
                if cells := [x if isinstance(x, str) else f"{x:.1f}" for x in counts]:
                    print_row(
                        counter.model.info.name, runtime, name, cells[0], ", ".join(cells[1:])
                    )


if __name__ == "__main__":
    main()
