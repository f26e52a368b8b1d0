"""Our float32 ONNX beside a plain torch.onnx.export and eager PyTorch, on one core."""

import logging
import statistics
import tempfile
from pathlib import Path

import torch
from interleaved import onnx_runner, pin_to_one_core, print_header, print_row, race

from edgemeter import export_model
from edgemeter.models.registry import ARCHITECTURES


def compare(architecture, folder):
    network, photo = architecture.build(), torch.randn(architecture.input_shape)
    torch.onnx.export(network, (photo,), folder / "plain.onnx", verbose=False)
    for target in ("host", "jetson-tx1"):
        export_model(architecture.name, folder / target, target=target, formats=["onnx"])
    files = ("plain.onnx", "host/model.fp32.onnx", "jetson-tx1/model.fp32.onnx")
    runners = {name: onnx_runner(folder / name, photo.numpy()) for name in files}
    with torch.inference_mode():
        return race({"eager": lambda: network(photo)} | runners).values()


def main():
    logging.disable(logging.WARNING)
    pin_to_one_core()
    torch.set_num_threads(1)
    print_header(
        "Model",
        "Eager [ms]",
        "Plain [ms]",
        "Ours [ms]",
        "vs eager",
        "vs plain",
        "TX1 file vs plain",
    )
    ratios = []
    for name, architecture in ARCHITECTURES.items():
        if architecture.task.name != "depth":
            continue
        with tempfile.TemporaryDirectory() as folder:
            eager, plain, ours, jetson = compare(architecture, Path(folder))
        ratios.append((eager / ours, plain / ours, plain / jetson))
        print_row(name, eager, plain, ours, *ratios[-1])
    means = (f"{statistics.geometric_mean(column):.3f}" for column in zip(*ratios, strict=True))
    print_row("geometric mean", "", "", "", *means)


if __name__ == "__main__":
    main()
