"""A detector's preprocessing and decoding beside its network, on this machine and on a Cortex-A53.

    python -m benchmarks.frame_steps FOLDER MODEL PHOTOS

Each photo is first made a 640x480 frame. On the A53 these are counts, of the first few frames.
"""

import argparse
import json
import logging
import runpy
import subprocess
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.interleaved import pin_to_one_core, print_header, print_row
from edgemeter import export_model
from edgemeter.boards.emulated import EMULATED_BOARDS
from edgemeter.device_agents import counters
from edgemeter.device_agents.heap import hold_heap_steady
from edgemeter.devices.emulation.launching import python_of
from edgemeter.schemas.results import CAMERA_SIZE
from edgemeter.tasks.images import photos_in, read_photo

THRESHOLDS = {"0.3, as shown": 0.3, "the head's, as scored": None}
ROUNDS, COUNTED_FRAMES = 3, 3
# While the emulator counts, a clock shows a nanosecond for each instruction.
COUNT = """
import json, runpy, sys, numpy
script, counters, frames, conf = sys.argv[1:]
model = runpy.run_path(script)["Model"](runtime="ncnn", conf=json.loads(conf))
first, *others = numpy.load(frames)
model(first)
for frame in others:
    runpy.run_path(counters)["count"](lambda: model(frame))
    print(json.dumps([seconds * 1e3 for seconds in model.pipeline.seconds.values()]))
"""


def camera_frames(folder):
    photos = (Image.fromarray(read_photo(path)) for path in photos_in(folder)[0])
    return np.stack([photo.resize(CAMERA_SIZE[::-1]) for photo in photos])


def timed(script, frames, conf):
    """The mean over the frames of each step's median ms."""
    model = runpy.run_path(str(script))["Model"](runtime="onnxruntime", conf=conf)
    seconds = np.empty((ROUNDS, len(frames), 3))
    for turn, index in np.ndindex(seconds.shape[:2]):
        model(frames[index])
        seconds[turn, index] = list(model.pipeline.seconds.values())
    return np.median(seconds, 0).mean(0) * 1e3


def counted(script, frames, conf):
    """The mean of each step's millions of instructions."""
    np.save(stored := script.with_name("frames.npy"), frames[: COUNTED_FRAMES + 1])
    command = [python_of(EMULATED_BOARDS["coral"]), "-c", COUNT, script, counters.__file__, stored]
    lines = subprocess.check_output([*command, json.dumps(conf)], text=True).splitlines()
    return np.mean(list(map(json.loads, lines)), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("folder", "model", "photos"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    pin_to_one_core()
    hold_heap_steady()
    frames = camera_frames(given.photos)
    print_header("Where", "Threshold", "Preprocessing", "Network", "Decoding", "Both / network")
    for place, target, measure in (
        ("x86, onnxruntime [ms]", "host", timed),
        ("A53, ncnn [M instructions]", "ncnn", counted),
    ):
        options = {"task": "detection", "formats": ["ncnn" if measure is counted else "onnx"]}
        bundle = export_model(given.model, given.folder / target, target=target, **options)
        for name, conf in THRESHOLDS.items():
            before, network, after = measure(bundle.folder / "infer.py", frames, conf).tolist()
            print_row(place, name, before, network, after, f"{(before + after) / network:.1%}")


if __name__ == "__main__":
    main()
