"""A bundle's whole frame beside Ultralytics' own predictor, on one seeded YOLO in onnxruntime.

    python -m benchmarks.beside_ultralytics FOLDER PHOTOS [--model yolo11n.yaml] [--sizes 320 640]

Both get 640x480 frames in their own colour order, one thread, and a threshold of 0.25.
"""

import argparse
import contextlib
import io
import itertools
import logging
import runpy
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from benchmarks.frame_steps import camera_frames
from benchmarks.interleaved import pin_to_one_core, print_header, print_row, race
from edgemeter import export_model
from tests.models.library_answers import ultralytics_object

CONF = 0.25
CANDIDATES = 60  # in a frame, before NMS: about what a trained model gives on COCO


class OnOneThread(onnxruntime.InferenceSession):
    """Ultralytics gives its session a thread for each core, which would fight on one."""

    def __init__(self, path, options=None, *arguments, **keywords):
        options = options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        super().__init__(path, options, *arguments, **keywords)


@torch.no_grad()
def seeded_yolo(config, frames, size):
    """The model, with its class biases set so that it finds as much as a trained one."""
    front = ultralytics_object(config)
    photos = torch.tensor(frames[:8]).permute(0, 3, 1, 2) / 255
    scores = front.model(torch.nn.functional.interpolate(photos, size))[0][:, 4:].amax(1)
    last = scores.flatten().topk(CANDIDATES * len(photos)).values[-1]
    for branch in front.model.model[-1].cv3:
        branch[-1].bias += torch.tensor(CONF).logit() - last.logit()
    return front


def compare(config, size, frames, folder):
    import cv2
    import ultralytics

    folder.mkdir(parents=True, exist_ok=True)
    front = seeded_yolo(config, frames, size)
    options = {"input_shapes": [(1, 3, size, size)], "formats": ["onnx"], "blocks": ["none"]}
    bundle = export_model(front.model, folder / "bundle", **options)
    ours = runpy.run_path(str(bundle.folder / "infer.py"))["Model"](conf=CONF)
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        theirs = ultralytics.YOLO(Path(front.export(format="onnx", imgsz=size)).resolve(), "detect")
    bgr = np.ascontiguousarray(frames[..., ::-1])

    def predict(frame):
        return theirs.predict(frame, imgsz=size, conf=CONF, verbose=False)[0].boxes

    found = [sum(len(ours(x).boxes) for x in frames), sum(len(predict(x)) for x in bgr)]
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    rgb_frames, bgr_frames = itertools.cycle(frames), itertools.cycle(bgr)
    times = race(
        {"ours": lambda: ours(next(rgb_frames)), "theirs": lambda: predict(next(bgr_frames))}, 25
    )
    boxes = " and ".join(f"{count / len(frames):.1f}" for count in found)
    print_row(size, boxes, times["ours"], times["theirs"], times["theirs"] / times["ours"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model", default="yolo11n.yaml")
    parser.add_argument("--sizes", type=int, nargs="+", default=[320, 640])
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    pin_to_one_core()
    onnxruntime.InferenceSession = OnOneThread
    frames = camera_frames(given.photos)[:20]
    print_header("Input", "Boxes in a frame", "Ours [ms]", "Ultralytics [ms]", "Theirs / ours")
    for size in given.sizes:
        compare(given.model, size, frames, given.folder.resolve() / str(size))


if __name__ == "__main__":
    main()
