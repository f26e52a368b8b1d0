"""An .npz of a model's inputs and their labels, with the samples along each array's first axis."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile, ZipFile

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.fingerprints import fingerprint

MAX_BYTES = 4 * 10**9  # unpacked, as all of it is held in memory
_LABELS = re.compile(r"(label|target).*|y(_.*|\d*)", re.IGNORECASE)
_HOW_TO_SAVE = "Save it as np.savez(FILE, input_0=..., input_1=..., labels=...)"


@dataclass(frozen=True)
class LabelledArrays:
    """The samples of an .npz. Each of `inputs` is (samples, *that input's shape)."""

    name: str
    inputs: list[np.ndarray]
    labels: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.inputs[0])

    def sample(self, index: int) -> list[np.ndarray]:
        return [np.asarray(array[index]) for array in self.inputs]

    def take(self, chosen: Sequence[int]) -> Self:
        labels = {name: array[chosen] for name, array in self.labels.items()}
        return type(self)(self.name, [array[chosen] for array in self.inputs], labels)

    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.labels)

    def outputs_of(
        self, predict: Callable[[list[np.ndarray]], Sequence[np.ndarray]]
    ) -> list[np.ndarray]:
        """A model's outputs for all samples, as `stacked` gives them."""
        return stacked([predict(self.sample(index)) for index in range(len(self))])


def stacked(by_sample: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each output for all samples. Their axis takes the place of a batch of 1."""
    outputs = [np.stack(arrays) for arrays in zip(*by_sample, strict=True)]
    return [array[:, 0] if array.shape[1:2] == (1,) else array for array in outputs]


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz by name, in their order. Raises unless all have as many samples."""
    if not path.is_file():
        found = "it is a folder" if path.is_dir() else "there is no such file"
        raise UsageError(f"--metric scores an .npz, but for {path} {found}. {_HOW_TO_SAVE}.")
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_BYTES:
            raise EdgemeterError(
                f"{path} holds {size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g}. Save "
                "fewer samples."
            )
        with np.load(path) as stored:
            arrays = {name: np.asarray(array) for name, array in stored.items()}
    except (BadZipFile, EOFError, ValueError, zlib.error) as error:
        raise EdgemeterError(
            f"Cannot read {path} as an .npz of plain arrays: {error}. {_HOW_TO_SAVE}."
        ) from error
    if len({array.shape[:1] for array in arrays.values()}) != 1 or not all(
        array.ndim and array.size for array in arrays.values()
    ):
        raise EdgemeterError(
            f"{path} holds {_described(arrays)}. Give each array the same number of samples, along "
            "its first axis."
        )
    return arrays


def for_model(
    path: Path,
    arrays: Mapping[str, np.ndarray],
    examples: Sequence[np.ndarray],
    names: Sequence[str] = (),
    needs_labels: bool = True,
) -> LabelledArrays:
    """The arrays as the inputs of a model with these examples and input names, and as labels."""
    keys = [key for key in arrays if key in names or not _LABELS.fullmatch(key)]
    if names and {*names} <= {*keys}:
        keys = list(names)
    elif len(keys) == len(arrays) == len(examples) + 1:  # the last is the labels
        keys.pop()
    numbered = [re.fullmatch(r"(.*?)(\d+)", key) for key in keys]
    if keys != list(names) and all(numbered) and len({x[1] for x in numbered if x}) == 1:
        keys = [x[0] for x in sorted(filter(None, numbered), key=lambda x: int(x[2]))]
    labels = {key: array for key, array in arrays.items() if key not in keys}
    inputs = [arrays[key] for key in keys]
    fits = len(inputs) == len(examples) and all(map(_fits, inputs, examples))
    if not fits or (needs_labels and not labels):
        wanted = " and ".join(f"{x.dtype} {_batched(x.shape)}" for x in examples)
        raise EdgemeterError(
            f"{path} holds {_described(arrays)}, but N samples of the model's inputs are {wanted}. "
            f"{_HOW_TO_SAVE}, with the inputs in the model's order."
        )
    pairs = zip(inputs, examples, strict=True)
    shaped = [np.asarray(array, like.dtype).reshape(-1, *like.shape) for array, like in pairs]
    return LabelledArrays(path.name, shaped, labels)


def _fits(array: np.ndarray, example: np.ndarray) -> bool:
    """Whether the array is samples like the example. Bytes are not taken for floats."""
    shapes = example.shape, example.shape[1:] if example.shape[:1] == (1,) else None
    if array.shape[1:] not in shapes:
        return False
    if example.dtype.kind == "f":
        return array.dtype.kind == "f"
    return array.dtype.kind in "biu" and np.array_equal(array.astype(example.dtype), array)


def _batched(shape: tuple[int, ...]) -> str:
    return f"({', '.join(map(str, ['N', *(shape[1:] if shape[:1] == (1,) else shape)]))})"


def _described(arrays: Mapping[str, np.ndarray]) -> str:
    return ", ".join(f"{key}: {x.dtype} {x.shape}" for key, x in arrays.items()) or "no array"
