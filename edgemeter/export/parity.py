"""Measures how far an exported file's outputs are from PyTorch's."""

from collections.abc import Sequence

import numpy as np

FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 2e-2


def parity_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest error in any output, as a share of that output's range."""
    if [each.shape for each in actual] != [each.shape for each in expected]:
        return float("inf")
    return max(_share_of_range(*pair) for pair in zip(actual, expected, strict=True))


def _share_of_range(actual: np.ndarray, expected: np.ndarray) -> float:
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(np.where(finite, 0, actual), np.where(finite, 0, expected), True):
        return float("inf")
    if not finite.any():
        return 0.0
    actual, expected = actual[finite], expected[finite]
    # A single number has no range, so its size stands in.
    spread = np.ptp(expected) or np.abs(expected).max() or 1.0
    return float(np.nan_to_num(np.abs(actual - expected).max() / spread, nan=np.inf, posinf=np.inf))
