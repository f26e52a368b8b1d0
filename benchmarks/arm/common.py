"""The millions of instructions of our files and the other converters', for eight common networks.

    python -m benchmarks.arm.common PEERS FOLDER yolox_nano.onnx [--only NAME...]

PEERS is the environment that counts.py describes. FOLDER keeps the peers' files and counts, which
take half an hour. Each file's output is checked.
"""

import argparse
import json
import logging
import warnings
from pathlib import Path
from statistics import geometric_mean

import torch

from benchmarks.arm import common_models, peers
from benchmarks.arm.emulation import MNN, count
from benchmarks.interleaved import print_header, print_row
from edgemeter import export_model
from edgemeter.boards.emulated import EMULATED_BOARDS

YOLOX = "yolox_nano"
PEERS = {"pnnx": peers.pnnx, "MNN": peers.mnn, "Plain ONNX": peers.plain, "onnx2tf": peers.onnx2tf}
BOARDS = {"raspberry-pi-3": list(PEERS), "raspberry-pi-5": ["pnnx", "MNN"]}  # only those have fp16
LANES = {"fp32": 4, "fp16": 8}  # MACs in one vector multiply-add
TOLERANCES = {"fp32": 0.05, "fp16": 0.1}  # wide, so that a peer's approximations still count


def count_on(board, precision, file, sample):
    if not file.exists():
        return "no file"
    packages = [*board.runtimes.values(), MNN]
    return count(board, packages, file, sample, TOLERANCES[precision], half=precision == "fp16")


def rows_of(name, arguments):
    """For each board: its name, a label, our count, the peers' counts, and the MACs' own."""
    folder = arguments.folder.resolve() / name
    model = arguments.yolox.resolve() if name == YOLOX else common_models.build(name)
    seeded = torch.randn(common_models.SHAPE, generator=torch.Generator().manual_seed(0))
    given = {"task": "detection", "head": "yolox"} if name == YOLOX else {"example_inputs": seeded}
    bundle = export_model(model, folder / "ours", target="ncnn", blocks=["none"], **given)
    (file,), (whole,) = bundle.manifest.files, bundle.manifest.parts
    sample, x = bundle.folder / whole.sample, torch.tensor(bundle.sample(whole.name).inputs[0])
    for board_name, rivals in BOARDS.items():
        board, theirs = EMULATED_BOARDS[board_name], []
        # A network that float16 ruins is compared in float32.
        for precision in dict.fromkeys([board.rates.precision, "fp32"]):
            if (ours := count_on(board, precision, bundle.folder / file.path, sample)) != "wrong":
                break
        for rival in rivals:
            place = folder / PEERS[rival].__name__
            if not (kept := place / f"{board_name}.{precision}.json").exists():
                converted = peers.converted(PEERS[rival], model, x, place, arguments.peers)
                kept.write_text(json.dumps(count_on(board, precision, converted, sample)))
            theirs.append(json.loads(kept.read_text()))
        least = bundle.manifest.model.macs / LANES[precision] / 1e6
        yield board_name, f"{name}, {precision}", ours, theirs, least


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peers", type=Path, help="the environment with the other converters")
    parser.add_argument("folder", type=Path)
    parser.add_argument("yolox", type=Path)
    parser.add_argument("--only", nargs="+", default=[*common_models.NAMES, YOLOX])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    rows = [row for name in arguments.only for row in rows_of(name, arguments)]
    for board, rivals in BOARDS.items():
        print(f"\n{board}\n")
        print_header("Model", "Ours", *rivals, "Best peer / ours", "Ours / vector multiply-adds")
        ratios = []
        for _, name, ours, theirs, least in (row for row in rows if row[0] == board):
            ratios.append(min(x for x in theirs if not isinstance(x, str)) / ours)
            counts = (x if isinstance(x, str) else f"{x:.2f}" for x in (ours, *theirs))
            print_row(name, *counts, ratios[-1], ours / least)
        print_row("geometric mean", *[""] * (len(rivals) + 1), geometric_mean(ratios), "")


if __name__ == "__main__":
    main()
