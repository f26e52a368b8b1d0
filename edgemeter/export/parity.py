"""Measures how far an exported file's outputs are from PyTorch's."""

from collections.abc import Sequence

import numpy as np

FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 2e-2
# An output that barely moves counts as spanning this much, or this share of its size. So an error
# of 1e-6, which is float32's own rounding, always passes.
_MIN_RANGE = 0.01
_MAX_SIZE_IN_RANGES = 5  # so that an error of a tenth of the range never passes
_HUGE = 3e38
_NEAR_TIES = 1e-4
INT8_ALLOWANCE = 2e-2  # a few steps of a grid


def parity_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest error in any output, as a share of that output's range."""
    if len(actual) != len(expected):
        return float("inf")
    return max(map(output_error, actual, expected))


def float16_limit(expected: Sequence[np.ndarray]) -> float:
    """The `parity_error` that float16 may cause on a device.

    It rounds in proportion to a value's size, and a depth map's may be many times its range.
    """
    finite = [y for y in (y[np.isfinite(y)] for y in expected) if y.size and y.dtype.kind == "f"]
    sizes = [np.abs(y).max() / np.ptp(y) if np.ptp(y) else 1 for y in finite]
    return FLOAT16_TOLERANCE * float(np.clip(min(sizes, default=1), 1, _MAX_SIZE_IN_RANGES))


def output_error(
    actual: np.ndarray, expected: np.ndarray, excused: np.ndarray | float = 0
) -> float:
    """The largest error in one output, beyond what is `excused`, as a share of its range."""
    if actual.shape != expected.shape:
        return float("inf")
    is_integer = expected.dtype.kind != "f"
    actual, expected = _overflowed(actual), _overflowed(expected)
    finite = np.isfinite(expected)
    if not np.array_equal(np.where(finite, 0, actual), np.where(finite, 0, expected), True):
        return float("inf")
    if not finite.any():
        return 0.0
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(actual - expected) - excused, nan=np.inf, posinf=np.inf)
    errors, expected = errors[finite], expected[finite]
    # In a large map of classes, rounding decides a few near ties.
    worst = np.quantile(errors, 1 - _NEAR_TIES, method="higher") if is_integer else errors.max()
    # A single number has no range, so its size stands in.
    size = np.abs(expected).max()
    return float(max(worst, 0) / max(np.ptp(expected) or size, _MIN_RANGE * max(size, 1)))


def _overflowed(y: np.ndarray) -> np.ndarray:
    """The array in float64, with infinity for float32's extremes, at which some kernels stop."""
    y = y.astype(np.float64)
    return np.where(np.abs(y) > _HUGE, np.copysign(np.inf, y), y)
