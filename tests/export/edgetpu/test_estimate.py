import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from edgemeter.backends.edgetpu import LIMITS
from edgemeter.export.edgetpu.estimate import estimate
from tests.cli.calls import call
from tests.standins.edgetpu import chain
from tests.tflite_files import model_of, options, packed, tensor


def x(*shape):
    return tensor(shape, "int8", 0.1)


def ints(*values):
    return tensor(np.array(values, np.int32))


def weights(*shape, value=1):
    return tensor(np.full(shape, value, np.int8), scale=0.1)


def of(*steps, version=1):
    model = model_of(*steps)
    model.operatorCodes[0].version = version
    return estimate(schema.ModelT.InitFromPackedBuf(packed(model)), LIMITS)


def conv(kernel, **fields):
    inputs = [x(1, 8, 8, 4), kernel, ints(0, 0)]
    return "CONV_2D", inputs, [x(1, 8, 8, 2)], options("Conv2DOptions", **fields)


def sliced(stride):
    return "STRIDED_SLICE", [x(8), ints(0), ints(4), ints(stride)], [x(4 // stride)]


FUSED = options("Pool2DOptions", fusedActivationFunction=1)
CASES = [
    (conv(weights(2, 1, 1, 4)), None),
    (conv(weights(2, 1, 1, 4), dilationWFactor=2), "unsupported; its dilations"),
    (conv(x(1, 1, 1, 4)), "unsupported; its weights"),
    (("RELU", [x(2, 4, 4, 4)], [x(2, 4, 4, 4)]), "unsupported; only the 3 innermost"),
    (("RELU", [x(1, 1, 4, 4, 4)], [x(1, 1, 4, 4, 4)]), "in doubt; its rank"),
    (("RELU", [tensor([4])], [tensor([4])]), "unsupported; it does not work on 8-bit"),
    (("HARD_SWISH", [x(4)], [x(4)]), "unsupported; it is not among"),
    (("MEAN", [x(1, 4, 8), ints(-1)], [x(1, 4, 1)]), None),
    (("MEAN", [x(1, 4, 6), ints(2)], [x(1, 4, 1)]), "unsupported; it averages"),
    (("MEAN", [x(1, 4, 4, 6), ints(1, 2)], [x(1, 6)]), None),
    (("REDUCE_MAX", [x(1, 4, 4, 4), ints(0)], [x(4, 4, 4)]), "unsupported; it reduces the batch"),
    (("MAX_POOL_2D", [x(1, 4, 4, 4)], [x(1, 4, 4, 4)], FUSED), "unsupported; it has a fused"),
    (("CONCATENATION", [x(4), weights(4, value=0)], [x(8)]), None),
    (("CONCATENATION", [x(4), weights(4)], [x(8)]), "unsupported; a constant"),
    (("FULLY_CONNECTED", [x(1, 4), weights(2, 4)], [x(1, 2)]), None),
    (("FULLY_CONNECTED", [x(3, 4), weights(2, 4)], [x(3, 2)]), "in doubt"),
    (("SOFTMAX", [x(1, 16_000)], [x(1, 16_000)]), None),
    (("SOFTMAX", [x(1, 16_001)], [x(1, 16_001)]), "unsupported; it has more"),
    (("SQUEEZE", [x(1, 5, 10)], [x(5, 10)]), None),
    (("SQUEEZE", [x(5, 1, 10)], [x(5, 10)]), "unsupported; it drops"),
    (("PRELU", [x(1, 4, 4), weights(4, 4)], [x(1, 4, 4)]), "unsupported; its slope"),
    (sliced(1), None),
    (sliced(2), "unsupported; it has a stride"),
]


@pytest.mark.parametrize(("step", "expected"), CASES)
def test_rules(step, expected):
    mapping = of(step)
    assert mapping.mapped == (expected is None)
    assert [expected in line for line in mapping.details()] == ([True] if expected else [])


def test_a_version_too_new_for_the_parser():
    assert "version 6" in of(conv(weights(2, 1, 1, 4)), version=6).blocker.reason


def test_float_ends_block_nothing():
    a, b = x(4), x(4)
    mapping = of(
        ("QUANTIZE", [tensor([4])], [a]), ("TANH", [a], [b]), ("DEQUANTIZE", [b], [tensor([4])])
    )
    assert (mapping.mapped, mapping.blocker) == (1, None)


def test_attention_is_singled_out_only_when_nothing_else_is_refused():
    a, b, c, d = (x(1, 2, 4, 4) for _ in range(4))
    steps = [("RSQRT", [a], [b]), ("BATCH_MATMUL", [b, b], [c]), ("SOFTMAX", [c], [d])]
    assert of(*steps).summary() == (
        "Estimate: 1 of 3 operators should map. Only attention's matrix products and softmax are "
        "in doubt. The first that may block is BATCH_MATMUL. Support for RSQRT is unconfirmed."
    )
    assert "attention" not in of(*steps, ("ABS", [d], [x(1, 2, 4, 4)])).summary()


def test_check_shows_the_estimate_for_coral_only(capsys, tmp_path):
    path = tmp_path / "theirs.tflite"
    path.write_bytes(chain([("RELU", "stem"), ("HARD_SWISH", "a.b"), ("ABS", "head")]))
    outcome = call(capsys, "check", path, "--target", "coral")
    assert outcome.status == 0
    assert (
        "Estimate: 1 of 3 operators should map. The first that blocks is HARD_SWISH in a.b."
        in outcome.out
    )
    assert "- ABS in head: unsupported" in outcome.out
    assert "Estimate" not in call(capsys, "check", path, "--target", "host").out
