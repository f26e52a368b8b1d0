"""What each task makes of a model's outputs for one photo, and how that is shown."""

from typing import Any, Callable, List, Optional, Sequence, Tuple

import numpy as np
import PIL
from PIL import Image, ImageDraw

from .boxes import Detections, in_photo
from .heads import Decoded, Outputs, detect, softmax
from .maps import INSTANCES, VOID, PanopticOutputs, best_classes, panoptic_labels
from .preprocessing import Size, resize

METRES_PER_UNIT = {"m": 1, "cm": 0.01, "mm": 0.001}
LABELS_SHOWN, SURE_ENOUGH = 5, 0.3


def name_of(index: int, spec: Any) -> str:
    names = spec.labels or spec.classes
    return names[index] if names else f"class {index}"


def answer(
    outputs: Outputs, size: Size, spec: Any, decode: Optional[Callable[[Outputs, Any], Decoded]]
) -> Any:
    """The task's answer for a photo of `size`.

    That is the five likeliest (name, probability), metres for each pixel, a class for each pixel,
    Detections in the photo's pixels, or panoptic labels. Without a task it is the outputs.
    """
    if spec.name == "classification":
        scores = outputs[0].ravel()
        chances = scores if scores.min() >= 0 and abs(scores.sum() - 1) < 0.1 else softmax(scores)
        order = np.argsort(-scores, kind="mergesort")[:LABELS_SHOWN]
        return [(name_of(each, spec), float(chances[each])) for each in order]
    if spec.name == "depth":
        depth = resize(outputs[0].reshape(outputs[0].shape[-2:]), *size)
        return depth * METRES_PER_UNIT[spec.output_unit]
    if spec.name == "segmentation":
        return best_classes(outputs[0][0], *size)
    if spec.name == "panoptic":
        things = spec.class_count or 1000  # a model of the user's own does not say how many
        return panoptic_labels(PanopticOutputs(*outputs), things, size)
    return in_photo(detect(decode, outputs, spec), size, spec) if decode else list(outputs)


def shown(found: Any, photo: np.ndarray, spec: Any) -> Tuple[List[str], Optional[Image.Image]]:
    """An answer as lines of text and, where it has one, as a picture."""
    if spec.name == "classification":
        return [f"{chance:.3f} {name}" for name, chance in found], None
    if spec.name == "depth":
        millimetres = (found * 1000).round().clip(0, 65535).astype("<u2")
        picture = Image.frombytes("I;16", found.shape[::-1], millimetres.tobytes())
        if int(PIL.__version__.split(".")[0]) < 6:  # which writes 16 bits only from this mode
            picture = picture.convert("I")
        return [f"from {found.min():.2f} m to {found.max():.2f} m"], picture
    if spec.name == "detection":
        return _boxes_shown(found, photo, spec)
    if spec.name in ("segmentation", "panoptic"):
        per_class = INSTANCES if spec.name == "panoptic" else 1
        labels, counts = np.unique(found[found != VOID], return_counts=True)
        largest = sorted(zip(counts / found.size, labels // per_class), reverse=True)
        lines = [f"{share:.1%} {name_of(kind, spec)}" for share, kind in largest]
        channels = [(found + 1) >> shift & 255 for shift in (0, 8, 16)]
        is_small = per_class == 1 and found.max() < 255
        pixels = channels[0] if is_small else np.stack(channels, 2)
        return lines, Image.fromarray(pixels.astype(np.uint8))
    return [f"output {at}: {each.dtype} {each.shape}" for at, each in enumerate(found)], None


def _boxes_shown(found: Detections, photo: np.ndarray, spec: Any) -> Tuple[List[str], Image.Image]:
    picture, lines = Image.fromarray(photo), []
    for box, score, kind in zip(*found):
        if score >= SURE_ENOUGH:
            corners: Sequence[int] = box.round().astype(int).tolist()
            lines.append(f"{score:.3f} {name_of(kind, spec)} {corners}")
            ImageDraw.Draw(picture).rectangle(corners, outline="red")
    return lines, picture
