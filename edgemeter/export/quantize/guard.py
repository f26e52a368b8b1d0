"""Measures how far a quantized model's outputs are from the float one's, without labels."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from edgemeter.export.formats import Predict
from edgemeter.export.quantize.simulation import Inputs
from edgemeter.schemas.bundle import QuantizationLoss


def measure_name(classifies: bool) -> str:
    """What `loss_against` measures, in words for messages and reports."""
    return "probability moved to other classes" if classifies else "RMS error / output's deviation"


def describe_loss(path: str, found: QuantizationLoss, quick: bool) -> str:
    """A message that gives a file's loss, with its causes and advice if it is past the limit."""
    text = f"{path} loses {found.loss:.1%} ({found.measure}) on {found.frames} held-out frames"
    if found.loss <= found.limit:
        return f"{text}."
    worst = ", ".join(f"{name} ({share:.0%})" for name, share in found.costly_modules.items())
    first = "Leave out --quick, calibrate" if quick else "Calibrate"
    return (
        f"{text}, which is past the limit of {found.limit:.1%}. Most of it comes from {worst}. "
        f"{first} on more frames like the real ones, or use a file with more float in it."
    )


def loss_against(
    reference: Predict, quantized: Predict, frames: Sequence[Inputs], classifies: bool
) -> float:
    """How far `quantized` is from `reference` on the frames, as a fraction: 0 is no loss.

    For a classifier it is the probability that moves to other classes in the first output.
    Otherwise it is the RMS error over the standard deviation, of the worst output.
    """
    # For each frame and output: squared error, mean, mean square, probability moved.
    found = np.array(
        [
            [_compare(*pair, classifies) for pair in zip(quantized(x), reference(x), strict=True)]
            for x in frames
        ]
    )
    error, mean, mean_square, moved = found.mean(0).T
    if classifies:
        return float(moved[0])
    variance = np.maximum(mean_square - mean**2, 1e-12 * mean_square + 1e-30)
    return float(np.sqrt(error / variance).max())


def _compare(actual: np.ndarray, expected: np.ndarray, classifies: bool) -> list[float]:
    actual, expected = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    moved = 0.0
    if classifies:
        are_logits = expected.min() < 0 or not np.isclose(expected.sum(), 1)
        p, q = (softmax(each) if are_logits else each for each in (actual, expected))
        moved = np.abs(p - q).sum() / 2
    return [np.square(actual - expected).mean(), expected.mean(), np.square(expected).mean(), moved]
