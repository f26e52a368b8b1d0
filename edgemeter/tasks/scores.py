"""What the tasks' `decode` modules share: activations, and the names of classes."""

from typing import TYPE_CHECKING, Sequence

import numpy as np

if TYPE_CHECKING:
    from edgemeter.schemas.task import NamedClasses

Outputs = Sequence[np.ndarray]  # all of a model's, for one photo, in PyTorch's layout


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def name_of(index: int, output: "NamedClasses") -> str:
    names = output.labels or output.classes or []
    return names[index] if index < len(names) else f"class {index}"
