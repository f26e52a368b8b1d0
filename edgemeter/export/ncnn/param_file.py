"""ncnn's .param file: a line for each layer. The .bin file has their weights, in that order."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgemeter.export.ncnn.limits import NcnnLimits
from edgemeter.export.problems import Problem

MAGIC = "7767517"
_ARRAY_KEYS = -23300  # an array's key is this, less its number
_LARGEST = 3.402823e38  # the parser knows no infinity

Setting = int | float | Sequence[int] | Sequence[float]


@dataclass
class Layer:
    """One line of a .param file. Its `settings` go by the numbers in ncnn's list of operators."""

    kind: str
    name: str
    inputs: list[str]
    outputs: list[str]
    settings: Mapping[int, Setting] = field(default_factory=dict)

    def __str__(self) -> str:
        words = [self.kind.ljust(20), self.name, len(self.inputs), len(self.outputs)]
        settings = (
            f"{_ARRAY_KEYS - key}={','.join(map(_number, [len(value), *value]))}"
            if isinstance(value, Sequence)
            else f"{key}={_number(value)}"
            for key, value in self.settings.items()
        )
        return " ".join(map(str, [*words, *self.inputs, *self.outputs, *settings]))


def _number(value: float) -> str:
    """A float in the 15 characters that the parser reads, or an integer."""
    if isinstance(value, float | np.floating):
        return f"{min(max(value, -_LARGEST), _LARGEST):.8e}"
    return str(int(value))


def write_layers(layers: Sequence[Layer]) -> str:
    """The text of a .param file."""
    counts = f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"
    return "\n".join([MAGIC, counts, *map(str, layers), ""])


def read_layers(text: str) -> list[Layer]:
    """The layers of a .param file, with their integer settings. Raises ValueError if damaged.

    As ncnn does, it reads words and not lines, and no more layers than the file declares.
    """
    words = deque(re.findall(r'-?\d+="[^"]*"|\S+', text))

    def take(count: int) -> list[str]:
        if not 0 <= count <= len(words):
            raise ValueError("it lacks some of its layers")
        return [words.popleft() for _ in range(count)]

    magic, declared, _ = take(3)
    if magic != MAGIC:
        raise ValueError("it does not start as an ncnn file")
    layers = []
    for _ in range(int(declared)):
        kind, name, reads, writes = take(4)
        inputs, outputs = take(int(reads)), take(int(writes))
        settings = {}
        while words and re.match(r"-?\d+=", words[0]):
            key, _, value = words.popleft().partition("=")
            if value.isdecimal():
                settings[int(key)] = int(value)
        layers.append(Layer(kind, name, inputs, outputs, settings))
    return layers


def find_problems(layers: Sequence[Layer], limits: NcnnLimits) -> Iterator[Problem]:
    """Each layer that this version of ncnn lacks."""
    for layer in layers:
        if layer.kind not in limits.layers:
            yield Problem(f"{limits.runtime} has no such layer", layer.kind, layer.name)


def shape_settings(shape: Sequence[int]) -> dict[int, int]:
    """The settings by which Input, MemoryData and Reshape state a shape of one to four axes."""
    keys = (2, 11, 1, 0) if len(shape) == 4 else (2, 1, 0)[-len(shape) :]
    return dict(sorted(zip(keys, shape, strict=True)))
