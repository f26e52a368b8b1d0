"""Reading int8 calibration inputs, one at a time, from unlabelled photos or from arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import PhotoReader
from edgemeter.tasks.images import preprocess
from edgemeter.tasks.registry import training_photos

InputsReader = Callable[[], list[np.ndarray]]  # a frame's value for each input of the model

MIN_FRAMES = 2  # one to calibrate on, and one to judge the result by
ENOUGH_FRAMES = 32


def open_calibration(
    path: Path, task: TaskSpec | None, examples: Sequence[np.ndarray]
) -> list[InputsReader]:
    """A reader for each calibration frame at `path`.

    `examples` are the model's example inputs, whose shapes and types the frames must have.
    """
    if (photos := training_photos(path)) is not None:
        data = _from_photos(photos, task, examples)
    else:
        data = _from_arrays(path, _load_arrays(path), task, examples)
    if len(data) < MIN_FRAMES:
        raise EdgemeterError(
            f"Cannot calibrate on {path}: it has {len(data)} frames. "
            f"Give at least {MIN_FRAMES}, better a few hundred, like those the model will see."
        )
    return data


def _from_photos(
    photos: Sequence[PhotoReader], task: TaskSpec | None, examples: Sequence[np.ndarray]
) -> list[InputsReader]:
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
    return [partial(lambda read: [preprocess(read(), task, examples[0].shape)], x) for x in photos]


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
) -> list[InputsReader]:
    def fits(array: np.ndarray, example: np.ndarray) -> bool:
        whole = array.shape[1:] in (example.shape, example.shape[1:] if len(example) == 1 else None)
        return whole and len(array) == len(arrays[0])

    def read(index: int) -> list[np.ndarray]:
        pairs = zip(arrays, examples, strict=True)
        return [np.array(x[index], like.dtype).reshape(like.shape) for x, like in pairs]

    if len(arrays) == len(examples) and all(map(fits, arrays, examples)):
        return [partial(read, index) for index in range(len(arrays[0]))]
    if len(arrays) == 1 and arrays[0].shape[3:] == (3,) and arrays[0].dtype == np.uint8:
        return _from_photos([each.copy for each in arrays[0]], task, examples)
    found = " and ".join(f"{array.dtype} {array.shape}" for array in arrays)
    wanted = " and ".join(str(("N", *x.shape)).replace("'", "") for x in examples)
    raise EdgemeterError(
        f"Cannot calibrate on {path}: it holds {found}. Save N preprocessed inputs as {wanted}, "
        "or photos as uint8 (N, height, width, 3)."
    )
