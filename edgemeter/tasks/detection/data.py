"""Detection data: COCO's JSON, or YOLO's text labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgemeter.errors import EdgemeterError
from edgemeter.options.bench import DataOptions
from edgemeter.tasks.base import PhotoReader, photos_of
from edgemeter.tasks.coco_files import (
    annotation_file,
    folder_holding,
    read_annotations,
    well_formed,
)
from edgemeter.tasks.dataset import Frame, Objects, Reader, Split
from edgemeter.tasks.detection import yolo_files
from edgemeter.tasks.images import open_image, read_photo

LAYOUT = (
    "Give COCO's folder (annotations/instances_val2017.json beside val2017/), one of its JSON "
    "files, or YOLO's data.yaml."
)


def find_frames(path: Path, split: Split, options: DataOptions) -> tuple[list[Reader], str]:
    """The frames, and the name of their split if `path` holds several."""
    if settings := yolo_files.settings_file(path):
        return yolo_files.find_frames(settings, split)
    if (file := annotation_file(path, split, panoptic=False)) is None:
        found = "it has no labels" if path.exists() else "there is no such file or folder"
        raise EdgemeterError(f"Cannot read detection data from {path}: {found}. {LAYOUT}")
    content, by_photo = read_annotations(file), defaultdict(list)
    with well_formed(file):
        among = {int(each["id"]): str(each["name"]) for each in content["categories"]}
        for each in content["annotations"]:
            if each["category_id"] not in among:
                raise ValueError(f"the category {each['category_id']!r} is not listed")
            left, top, width, height = map(float, each["bbox"])
            row = left, top, left + width, top + height, each["category_id"], each.get("iscrowd", 0)
            by_photo[each["image_id"]].append(row)
        photos = sorted(content["images"], key=lambda each: each["file_name"])
        folder = folder_holding({x["id"]: x["file_name"] for x in photos}, file, "photos")
    readers: list[Reader] = [partial(_read, folder, x, by_photo[x["id"]], among) for x in photos]
    return readers, file.stem if path.is_dir() and folder != path.resolve() else ""


def find_photos(path: Path) -> list[PhotoReader] | None:
    """The training photos of a whole data set. Any other folder is not ours to read."""
    is_whole = path.is_dir() and any(path.glob("annotations/instances_*.json"))
    is_split = path.is_dir() and any(path.glob("train/*.coco.json"))
    if is_whole or is_split or path.suffix.lower() == ".json" or yolo_files.settings_file(path):
        return photos_of(find_frames(path, "train", DataOptions())[0])
    return None


def related_files(path: Path) -> list[Path]:
    """The label files beside a folder of photos, or the folders that a data.yaml names."""
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        return yolo_files.related_files(path)
    return sorted(path.parent.glob(f"annotations/*_{path.name}.json")) if path.is_dir() else []


def _read(
    folder: Path, entry: Mapping[str, Any], rows: Sequence[Any], among: Mapping[int, str]
) -> Frame:
    path = folder / entry["file_name"]
    photo = read_photo(path)
    size = entry.get("height") or len(photo), entry.get("width") or photo.shape[1]
    if size != photo.shape[:2] and size[::-1] == photo.shape[:2]:  # labelled without its EXIF turn
        with open_image(path) as image:
            photo = np.asarray(image.convert("RGB"))
    table = np.array(rows, float).reshape(-1, 6)
    boxes = table[:, :4] * np.tile(np.divide(photo.shape[:2], size)[::-1], 2)  # if it was shrunk
    return Frame(
        photo, Objects(photo.shape[:2], boxes, table[:, 4].astype(int), table[:, 5] > 0, among)
    )
