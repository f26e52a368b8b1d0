"""From a classifier's outputs to the likeliest classes."""

from typing import Any, List, Tuple

import numpy as np

from ..resizing import Size
from ..scores import Outputs, name_of, sigmoid, softmax

CLASSES_SHOWN = 5


def probabilities(scores: np.ndarray, activation: str) -> np.ndarray:
    """Each class's probability. A lone score is that of the second of two classes."""
    scores = scores.ravel().astype(np.float64)
    if len(scores) == 1:
        second = scores if activation == "none" else sigmoid(scores)
        return np.concatenate([1 - second, second])
    if activation == "none":
        return scores
    return sigmoid(scores) if activation == "sigmoid" else softmax(scores)


def ranking(scores: np.ndarray, activation: str) -> np.ndarray:
    """The classes, the likeliest first. Of equal scores the first wins, as in argmax."""
    # By the scores themselves, which stay apart where their sigmoids are all 1.
    merits = scores.ravel() if scores.size > 1 else probabilities(scores, activation)
    return np.argsort(-merits.astype(np.float64), kind="mergesort")


def decode(outputs: Outputs, photo: Size, spec: Any, conf: float = 0) -> List[Tuple[str, float]]:
    """The five likeliest classes as (name, probability), but for those under `conf`."""
    chances = probabilities(outputs[0], spec.output.activation)
    likeliest = ranking(outputs[0], spec.output.activation)[:CLASSES_SHOWN]
    named = [(name_of(index, spec.output), float(chances[index])) for index in likeliest]
    return [(name, chance) for name, chance in named if not chance < conf]
