"""Inputs to calibrate on: photos with no labels, or arrays. They are read one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.preprocessing import preprocess
from edgemeter.tasks.registry import training_photos

MIN_FRAMES = 2  # one to calibrate on, and one to judge the result by
ENOUGH_FRAMES = 32


@dataclass(frozen=True)
class CalibrationData:
    count: int
    read: Callable[[int], list[np.ndarray]]  # a frame's value for each input of the model


def open_calibration(
    path: Path, task: TaskSpec | None, examples: Sequence[np.ndarray]
) -> CalibrationData:
    """`examples` are the model's example inputs, whose shapes and types the frames must have."""
    if (photos := training_photos(path)) is not None:
        data = _from_photos(len(photos), lambda index: photos[index](), task, examples)
    else:
        data = _from_arrays(path, _load_arrays(path), task, examples)
    if data.count < MIN_FRAMES:
        raise EdgemeterError(
            f"Cannot calibrate on {path}: it has {data.count} frames. "
            f"Give at least {MIN_FRAMES}, better a few hundred, like those the model will see."
        )
    return data


def _from_photos(
    count: int,
    photo: Callable[[int], np.ndarray],
    task: TaskSpec | None,
    examples: Sequence[np.ndarray],
) -> CalibrationData:
    if len(examples) > 1:
        raise UsageError(
            f"Photos cannot feed a model with {len(examples)} inputs. Calibrate on an .npz with "
            "one array for each input, in order, and frames along the first axis."
        )
    if task is None:
        raise UsageError(
            "To calibrate on photos, say how the model expects them: --task, with --mean and "
            "--std. Or calibrate on an .npy of inputs that are already preprocessed."
        )
    return CalibrationData(count, lambda index: [preprocess(photo(index), task, examples[0].shape)])


def _load_arrays(path: Path) -> list[np.ndarray]:
    try:
        content = np.load(path, mmap_mode="r")
        return [content] if isinstance(content, np.ndarray) else list(content.values())
    except (OSError, ValueError, EOFError) as error:
        found = "it is not an .npy or .npz file" if path.exists() else "there is no such file"
        raise EdgemeterError(
            f"Cannot calibrate on {path}: {found}. Pass a folder of photos, or an .npy of inputs."
        ) from error


def _from_arrays(
    path: Path, arrays: list[np.ndarray], task: TaskSpec | None, examples: Sequence[np.ndarray]
) -> CalibrationData:
    def fits(array: np.ndarray, example: np.ndarray) -> bool:
        whole = array.shape[1:] in (example.shape, example.shape[1:] if len(example) == 1 else None)
        return whole and len(array) == len(arrays[0])

    if len(arrays) == len(examples) and all(map(fits, arrays, examples)):
        pairs = list(zip(arrays, examples, strict=True))
        return CalibrationData(
            len(arrays[0]),
            lambda index: [np.array(x[index], like.dtype).reshape(like.shape) for x, like in pairs],
        )
    if len(arrays) == 1 and arrays[0].shape[3:] == (3,) and arrays[0].dtype == np.uint8:
        return _from_photos(len(arrays[0]), arrays[0].__getitem__, task, examples)
    found = " and ".join(f"{array.dtype} {array.shape}" for array in arrays)
    wanted = " and ".join(str(("N", *x.shape)).replace("'", "") for x in examples)
    raise EdgemeterError(
        f"Cannot calibrate on {path}: it holds {found}. Save N preprocessed inputs as {wanted}, "
        "or photos as uint8 (N, height, width, 3)."
    )
