"""Small copies of a few scored depth frames, kept in the results for the report to draw."""

import io
from base64 import b64decode, b64encode

import numpy as np
from PIL import Image

from edgemeter.errors import EdgemeterError
from edgemeter.reports.results import DepthPreview
from edgemeter.tasks.depth import CM_PER_UNIT, resize_depth
from edgemeter.tasks.images import resize

FRAMES = 3
LONG_SIDE = 128  # pixels: about 15 kB a frame
MOST_CM = np.iinfo(np.uint16).max


def previewed_frames(count: int) -> set[int]:
    """Spread over the data set, since neighbouring frames tend to show the same scene."""
    return {count * step // FRAMES for step in range(FRAMES)}


def depth_preview(
    photo: np.ndarray, truth_cm: np.ndarray, prediction: np.ndarray, unit: str
) -> DepthPreview:
    small = Image.fromarray(photo)
    small.thumbnail((LONG_SIDE, LONG_SIDE))
    predicted_cm = prediction.reshape(prediction.shape[-2:]) * np.float32(CM_PER_UNIT[unit])
    return DepthPreview(
        photo=_encode(small, "JPEG"),
        truth_cm=_encode_depth(resize_depth(truth_cm, small.height, small.width)),
        predicted_cm=_encode_depth(resize(predicted_cm, small.height, small.width)),
    )


def decode(picture: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(b64decode(picture)), formats=["JPEG", "PNG"]) as image:
            return np.asarray(image)
    except (OSError, ValueError) as error:
        raise EdgemeterError(
            "A depth preview in the results is damaged. Score the model again with --fresh."
        ) from error


def _encode_depth(depth_cm: np.ndarray) -> str:
    whole_cm = np.nan_to_num(depth_cm).clip(0, MOST_CM).round().astype(np.uint16)
    return _encode(Image.fromarray(whole_cm), "PNG")


def _encode(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind)
    return b64encode(file.getvalue()).decode()
