"""Predicts depth from a photo on a Coral Dev Board, without edgemeter.

    python3 coral_depth.py BUNDLE/model.int8_edgetpu.tflite photo.jpg depth.npy

Takes any model.*.tflite of a depth bundle, and needs the bundle's manifest.json beside it.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from tflite_runtime.interpreter import Interpreter, load_delegate

METRES = {"m": 1, "cm": 0.01, "mm": 0.001}


def open_model(path):
    compiled = b"edgetpu-custom-op" in path.read_bytes()
    delegates = [load_delegate("libedgetpu.so.1")] if compiled else []
    interpreter = Interpreter(model_path=str(path), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    return interpreter


def predict_metres(interpreter, photo, task):
    entry, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    _, height, width, _ = entry["shape"]  # NHWC
    kernel = getattr(Image, task["interpolation"].upper())
    planes = [each.convert("F").resize((width, height), kernel) for each in photo.split()]
    image = (np.dstack(planes) / 255 - task["mean"]) / task["std"]

    scale, zero = entry["quantization"]
    if scale:
        limits = np.iinfo(entry["dtype"])
        image = np.clip(np.round(image / scale) + zero, limits.min, limits.max)
    interpreter.set_tensor(entry["index"], image[None].astype(entry["dtype"]))
    interpreter.invoke()

    depth = interpreter.get_tensor(result["index"])[0, :, :, 0].astype(np.float32)
    scale, zero = result["quantization"]
    if scale:
        depth = (depth - zero) * scale
    return depth * METRES[task["output_unit"]]


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    model, photo, output = map(Path, sys.argv[1:])
    task = json.loads((model.parent / "manifest.json").read_bytes())["task"]
    depth = predict_metres(open_model(model), Image.open(photo).convert("RGB"), task)
    np.save(output, depth)
    print(f"{output}: from {depth.min():.2f} m to {depth.max():.2f} m")
