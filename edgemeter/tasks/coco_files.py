"""Finds and reads COCO's JSON files, for detection and for panoptic segmentation."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from edgemeter.errors import EdgemeterError
from edgemeter.tasks.dataset import Split
from edgemeter.tasks.images import check_count, is_photo
from edgemeter.tasks.photos import is_stray

MAX_BYTES = 1 << 30  # instances_train2017.json has 450 MB
SPLIT_WORDS = {"train": ("train",), "test": ("val", "test")}  # in order of preference
_KEPT = {
    *("images", "annotations", "categories", "id", "name", "isthing", "file_name", "width"),
    *("height", "image_id", "category_id", "bbox", "iscrowd", "segments_info", "supercategory"),
}
_OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "stuff_")
_JSON_FILES = "[!.]*.[jJ][sS][oO][nN]"


def annotation_file(path: Path, split: Split, panoptic: bool) -> Path | None:
    """The JSON file that `path` means: itself, one in a data set, or that of a folder of photos."""
    if not path.is_dir():
        return path if path.suffix.lower() == ".json" else None
    path = path.resolve()

    def files_in(*folders: Path) -> list[Path]:
        files = (file for folder in folders for file in sorted(folder.glob(_JSON_FILES)))
        return [file for file in files if _is_coco(file, panoptic)]

    files = files_in(path, *filter(Path.is_dir, sorted(path.iterdir())))
    if not files:
        beside = files_in(path.parent / "annotations", path.parent.parent / "annotations")
        split_name = path.name.lower()
        return next((file for file in beside if file.stem.lower().endswith(split_name)), None)
    for word in SPLIT_WORDS[split]:
        if named := [file for file in files if word in str(file.relative_to(path)).lower()]:
            files = named
            break
    else:
        others = [word for words in SPLIT_WORDS.values() for word in words]
        if any(word in str(files[0].relative_to(path)).lower() for word in others):
            raise EdgemeterError(
                f"{path} has no {SPLIT_WORDS[split][0]} split. To use another, give {files[0]}."
            )
    if len(files) > 1:
        raise EdgemeterError(f"{path} has both {files[0].name} and {files[1].name}. Give one.")
    return files[0]


def _is_coco(file: Path, panoptic: bool) -> bool:
    """Whether a JSON file is COCO's and of this kind, by its name or else by both its ends."""
    if file.name.startswith(_OTHER_TASKS):
        return False
    if file.name.startswith(("instances_", "panoptic_")) and "categories" not in file.name:
        return file.name.startswith("panoptic_") == panoptic
    with file.open("rb") as opened:
        ends = opened.read(1 << 18)
        opened.seek(max(len(ends), file.stat().st_size - (1 << 18)))
        ends += opened.read()
    return b'"image_id"' in ends and (b'"segments_info"' in ends) == panoptic


@contextmanager
def annotations_in(file: Path) -> Iterator[dict[str, Any]]:
    """Yield the file's content, without outlines and all else that scoring does not need.

    A field that the block finds missing or mistyped becomes an error for the user.
    """
    try:
        status = file.stat()
        if status.st_size > MAX_BYTES:
            raise EdgemeterError(
                f"{file} has {status.st_size / 1e9:.1f} GB, and the limit is 1 GiB. Give a part."
            )
        content = _parsed(file, status.st_mtime_ns, status.st_size)
    except (OSError, ValueError, RecursionError) as error:
        raise EdgemeterError(f"Cannot read {file}: {error}. Give COCO's JSON.") from error
    for key in ("images", "annotations", "categories"):
        if not isinstance(content, dict) or not content.get(key):
            raise EdgemeterError(f'{file} has no "{key}". Give a file of labels in COCO\'s format.')
    check_count(file, len(content["images"]))
    try:
        yield content
    except (KeyError, TypeError, ValueError) as error:
        reason = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)
        raise EdgemeterError(f"{file} is not in COCO's format: {reason}. Mend it.") from error


@lru_cache(maxsize=2)  # a run opens its data more than once
def _parsed(file: Path, *version: int) -> Any:
    def kept_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in pairs if key in _KEPT}

    return json.loads(file.read_text("utf-8-sig"), object_pairs_hook=kept_fields)


def id_of(stored: Any) -> int | str:
    """An id as a number, where it was stored as one or as text that spells one."""
    return int(stored) if re.fullmatch(r"\s*-?\d+\s*", str(stored)) else stored


def unlisted_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """The photos that lie beside the named ones, and that the labels do not name."""
    listed = {folder / name for name in names}
    parents = sorted({file.parent for file in listed})
    beside = (file for parent in parents for file in sorted(parent.iterdir()) if is_photo(file))
    return [file for file in beside if file not in listed and not is_stray(file.name)]


def folder_holding(names: Mapping[Any, str], file: Path, what: str) -> Path:
    """The folder, near a JSON file, that holds all of these files."""
    home = file.parent
    split = file.stem.rpartition("_")[2]
    first = next(iter(names.values()))
    near = [home / file.stem] if what == "label maps" else []
    for root in (home, home.parent):
        near += [root / split, root / "images" / split, root / "images", root / "data", root]
    near += [child for root in (home, home.parent) for child in sorted(root.glob("*/"))]
    if (folder := next((place for place in near if (place / first).is_file()), None)) is None:
        raise EdgemeterError(
            f"{file} names {first}, which is not near it. Put the {what} into {near[0]}."
        )
    if missing := [name for name in names.values() if not (folder / name).is_file()]:
        raise EdgemeterError(
            f"{folder} lacks {len(missing)} of the {len(names)} {what} that {file.name} names, "
            f"such as {missing[0]}. Complete it."
        )
    return folder
