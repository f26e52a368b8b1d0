"""Converts arrays between PyTorch's layout, which samples and tasks use, and a model file's.

A spec is a manifest's entry for one input or output: its `shape`, `dtype` and `layout`. An array
without a spec passes unchanged.
"""

from typing import Any, List, Sequence

import numpy as np

from .base import Runner


def to_file(arrays: Sequence[np.ndarray], specs: Sequence[Any]) -> List[np.ndarray]:
    """Inputs in the layout and types of a file. Floats stay floats: the runner quantizes them."""
    converted = list(arrays)
    for index, (array, spec) in enumerate(zip(arrays, specs)):
        if spec.layout == "nhwc":
            array = array.transpose(0, 2, 3, 1)
        is_same_kind = array.dtype.kind == np.dtype(spec.dtype).kind
        converted[index] = np.asarray(array, spec.dtype if is_same_kind else None, order="C")
    return converted


def from_file(arrays: Sequence[np.ndarray], specs: Sequence[Any]) -> List[np.ndarray]:
    """A file's outputs in PyTorch's layout."""
    converted = list(arrays)
    for index, (array, spec) in enumerate(zip(arrays, specs)):
        if spec.layout == "nhwc":
            converted[index] = array.transpose(0, 3, 1, 2)
        elif spec.layout == "mat" and array.size == np.prod(spec.shape):
            converted[index] = array.reshape(spec.shape).astype(spec.dtype, copy=False)
    return converted


class Adapter:
    """A runner as a function from inputs to outputs, both in PyTorch's layout."""

    def __init__(
        self, runner: Runner, inputs: Sequence[Any] = (), outputs: Sequence[Any] = ()
    ) -> None:
        self._runner = runner
        self._inputs = inputs
        self._outputs = outputs

    def __call__(self, inputs: Sequence[np.ndarray]) -> List[np.ndarray]:
        return from_file(self._runner.predict(to_file(inputs, self._inputs)), self._outputs)
