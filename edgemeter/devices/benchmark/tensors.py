"""Converts arrays between PyTorch's layout, which samples and tasks use, and a model file's."""

from collections.abc import Sequence

import numpy as np

from edgemeter.schemas.bundle import TensorSpec


def for_file(arrays: Sequence[np.ndarray], specs: Sequence[TensorSpec]) -> list[np.ndarray]:
    """Inputs in PyTorch's layout, converted to the layout and integer types of a file.

    Without `specs`, as for eager torch, nothing changes. The runtime quantizes floats.
    """
    converted = list(arrays)
    for index, (array, spec) in enumerate(zip(arrays, specs, strict=False)):
        if spec.layout == "nhwc":
            array = array.transpose(0, 2, 3, 1)
        dtype = spec.dtype if array.dtype.kind == "i" else array.dtype
        converted[index] = np.asarray(array, dtype, order="C")
    return converted


def from_file(arrays: Sequence[np.ndarray], specs: Sequence[TensorSpec]) -> list[np.ndarray]:
    """A file's outputs, converted to PyTorch's layout."""
    return [*map(TensorSpec.restored, specs, arrays), *arrays[len(specs) :]]
