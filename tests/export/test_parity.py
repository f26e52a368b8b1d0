import math

import numpy as np
import pytest

from edgemeter.export.parity import float16_limit, parity_error


def test_the_error_is_a_share_of_the_range():
    assert parity_error([np.array([100.0, 105.0])], [np.array([100.0, 104.0])]) == 0.25
    assert parity_error([np.array([3])], [np.array([4])]) == 0.25


def test_nan_and_wrong_shapes_never_pass():
    expected = [np.array([1.0, 2.0])]
    assert parity_error([np.array([1.0, np.nan])], expected) == math.inf
    assert parity_error([np.array([[1.0, 2.0]])], expected) == math.inf
    assert parity_error([], expected) == math.inf


def test_an_infinity_that_the_original_has_too_is_no_error():
    masked = [np.array([1.0, 2.0, -np.inf])]
    assert parity_error(masked, masked) == 0


@pytest.mark.parametrize(
    ("outputs", "limit"),
    [([[-3, 5]], 0.02), ([[200, 300]], 0.06), ([[99, 100]], 0.1), ([[200, 300], [0, 1]], 0.02)],
)
def test_float16_is_judged_by_an_outputs_size_where_that_exceeds_its_range(outputs, limit):
    assert float16_limit([np.float32(y) for y in outputs]) == pytest.approx(limit)
