"""Segmentation: ADE20K's layout, scored by mean intersection over union."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edgemeter.errors import EdgemeterError
from edgemeter.tasks.dataset import Frame, Split
from edgemeter.tasks.images import files_in, open_image, photos_in, read_photo, resize
from edgemeter.tasks.spec import TaskSpec

NO_CLASS = -1  # stored as 0; class i is stored as i + 1
LAYOUT = (
    "Give ADE20K's layout: images/validation/NAME.jpg and annotations/validation/NAME.png "
    "(and the same under training/)."
)
_ADE_FOLDER = "adechallengedata2016"
_FOLDERS = {"test": ("validation", "val"), "train": ("training", "train")}


def has_segmented_layout(path: Path) -> bool:
    """Whether `path` holds label maps, which must not be taken for photos."""
    root = path.is_dir() and (_child(path, _ADE_FOLDER) or path)
    images = root and _child(root, "annotations") and _child(root, "images")
    return bool(images and _child(images, *_FOLDERS["train"], *_FOLDERS["test"]))


def find_segmented_frames(path: Path, split: Split) -> tuple[list[Callable[[], Frame]], str]:
    """`path` is the data set's folder, or one of its folders of photos."""
    if not path.is_dir():
        found = "it is a file" if path.exists() else "there is no such folder"
        raise EdgemeterError(f"Cannot read data from {path}: {found}. {LAYOUT}")
    path = path.absolute()
    root = _child(path, _ADE_FOLDER) or path
    if path.parent.name.lower() in ("images", "annotations"):
        root, names = path.parents[1], [path.name.lower()]
    else:
        names = list(_FOLDERS[split])
    images, annotations = _child(root, "images"), _child(root, "annotations")
    if images is None or annotations is None:
        raise EdgemeterError(f"{root} lacks images/ or annotations/. {LAYOUT}")
    part = _child(images, *names)
    if part is None and (other := _child(images, *_FOLDERS["test"], *_FOLDERS["train"])):
        raise EdgemeterError(
            f"{images} has {other.name}/ but no {names[0]}/. To use those frames, give {other}."
        )
    folder = _child(annotations, *names) or annotations
    maps = {x.stem.lower(): x for x in files_in(folder) if x.suffix.lower() == ".png"}
    if not (photos := photos_in(part or images)):
        raise EdgemeterError(f"{part or images} holds no photo. {LAYOUT}")
    if alone := [each for each in photos if each.stem.lower() not in maps]:
        raise EdgemeterError(
            f"{alone[0]} has no label map in {folder} (photos without one: {len(alone)}). "
            "Complete or remove them."
        )
    readers: list[Callable[[], Frame]] = [partial(_read, x, maps[x.stem.lower()]) for x in photos]
    return readers, part.name if part and part != path else ""


def _child(folder: Path, *names: str) -> Path | None:
    return next(
        (x for x in sorted(folder.iterdir()) if x.name.lower() in names and x.is_dir()), None
    )


def _read(photo: Path, label_map: Path) -> Frame:
    with open_image(label_map) as image:
        if image.mode not in ("L", "P") and not image.mode.startswith("I"):
            raise EdgemeterError(
                f"{label_map} is a colour picture (mode {image.mode}), not class numbers. Give the "
                "one-channel maps of ADE20K's scene parsing benchmark."
            )
        labels = np.asarray(ImageOps.exif_transpose(image), np.int32) - 1
    return Frame(read_photo(photo), labels)


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    image = Image.fromarray(np.ascontiguousarray(labels, np.int32))
    return np.asarray(image.resize((width, height), Image.Resampling.NEAREST))


def check_logits(shape: tuple[int, ...]) -> None:
    if len(shape) != 4 or shape[0] != 1 or shape[1] < 2:
        raise EdgemeterError(
            f"The model's first output has shape {shape}, but segmentation needs "
            "(1, classes, H, W). Make the logits its first output."
        )


def check_labels(labels: np.ndarray, classes: int) -> None:
    if labels.max() >= classes:
        raise EdgemeterError(
            f"A label map holds the value {labels.max() + 1}, but the model has {classes} classes. "
            f"Store them as 1 to {classes}, and unlabelled pixels as 0."
        )


class SegmentationScorer:
    """Pixels are counted over the whole data set, at each label map's own size."""

    def __init__(self, task: TaskSpec) -> None:
        self._counts = np.zeros((3, 0), np.int64)  # for each class: right, predicted and true

    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None:
        check_logits(prediction.shape)
        classes, known = prediction.shape[1], truth != NO_CLASS
        check_labels(truth, classes)
        chosen, truth = _best_classes(prediction[0], *truth.shape)[known], truth[known]
        counts = [
            np.bincount(x, minlength=classes) for x in (truth[chosen == truth], chosen, truth)
        ]
        self._counts = np.stack(counts) + (self._counts if self._counts.size else 0)

    def metrics(self) -> dict[str, float]:
        right, predicted, true = self._counts
        union = predicted + true - right
        if not union.any():
            raise EdgemeterError("Cannot score segmentation: no pixel has a label above 0.")
        return {"miou": float(np.mean(right[union > 0] / union[union > 0]))}


def _best_classes(logits: np.ndarray, height: int, width: int) -> np.ndarray:
    """One class at a time: ADE20K's 150 maps at a photo's size would take gigabytes."""
    best, chosen = (
        np.full((height, width), -np.inf, np.float32),
        np.zeros((height, width), np.int32),
    )
    for index, plane in enumerate(logits):
        resized = resize(plane, height, width)
        chosen[resized > best] = index
        np.maximum(best, resized, out=best)
    return chosen
