"""The forms that ncnn runs quickly: each is right, and leaves out the slow layers."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from edgemeter.backends.ncnn.backend import NCNN
from edgemeter.devices.agent import start_agent
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.export.graph.values import shape_of
from edgemeter.export.ncnn.param_file import read_layers
from edgemeter.export.parity import parity_error
from tests.export.graphs import Case, open_here
from tests.export.test_ncnn import layers_of


def settings_of(case, kind):
    layers = read_layers(case.files["ncnn", "ncnn"].model.decode())
    return [layer.settings for layer in layers if layer.kind == kind]


def linear(case, x, outputs):
    width = shape_of(x)[-1]
    product = case.op("MatMul", x, case.weights(width, outputs) / math.sqrt(width))
    return case.add(product, case.weights(outputs))


def norm(case, x):
    width = shape_of(x)[-1]
    return case.op("LayerNormalization", x, 1 + case.weights(width) / 9, case.weights(width) / 9)


def block(case, x, heads):
    """A transformer block on (batch, tokens, width)."""
    batch, tokens, width = shape_of(x)
    normal = norm(case, x)
    q, k, v = (
        case.transpose(case.reshape(linear(case, normal, width), (batch, tokens, heads, -1)), order)
        for order in ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))
    )
    weights = case.op("Softmax", case.mul(case.op("MatMul", q, k), 0.25), axis=-1)
    mixed = case.transpose(case.op("MatMul", weights, v), (0, 2, 1, 3))
    x = case.add(x, linear(case, case.reshape(mixed, shape_of(x)), width))
    return case.add(x, linear(case, case.op("Gelu", linear(case, norm(case, x), 2 * width)), width))


def tokens_of(case, count, width=16, batch=1, scale=1.0):
    """(batch, count, width) from a convolution."""
    image = case.mul(case.input(1, 4, batch, count), scale)
    return case.transpose(
        case.reshape(case.random_conv(image, width), (width, batch, count)), (1, 2, 0)
    )


def as_map(case, x):
    return case.reshape(case.transpose(x, (2, 0, 1)), (1, shape_of(x)[2], *shape_of(x)[:2]))


def test_exact_gelu_is_within_its_bound_everywhere(old_runtimes):
    """Its planes have no whole vectors, so the layers' scalar loops take a part."""
    case = Case()
    assert "GELU" not in layers_of(case, old_runtimes, case.op("Gelu", case.input(1, 286, 1, 7)))
    x = np.geomspace(1e-4, 1e4, 1001, dtype=np.float32) * np.float32([[1], [-1]])
    (y,) = open_here("ncnn", case.files["ncnn", "ncnn"], case.graph)([x.reshape(1, -1, 1, 7)])
    error = np.abs(y.reshape(x.shape) - x * ndtr(x.astype(float)))
    assert (error / np.abs(x)).max() < 2.2e-6
    assert error[np.abs(x) < 10].max() < 7e-6


@pytest.mark.parametrize(
    ("count", "batch", "heads", "padded"),
    [(32, 1, 1, False), (33, 1, 2, False), (55, 1, 2, True), (36, 3, 2, False), (47, 2, 4, True)],
)
def test_a_transformer_on_a_map_moves_nothing(count, batch, heads, padded, old_runtimes):
    case = Case()
    y = as_map(case, block(case, tokens_of(case, count, batch=batch), heads))
    layers = layers_of(case, old_runtimes, y)
    assert (layers["Permute"], layers["MatMul"], layers["LayerNorm"]) == (0, 0, 0)
    assert layers["Gemm"] == 2 * batch * heads
    assert any(3 in settings for settings in settings_of(case, "Padding")) == padded


def test_padded_keys_lose_to_any_score(old_runtimes):
    case = Case()
    q = case.add(case.mul(case.input(1, 8, 4), 1e-9), 1.0)
    k = case.add(case.op("Round", case.input(1, 4, 55)), -1e4)
    weights = case.op("Softmax", case.op("MatMul", q, k), axis=-1)
    assert layers_of(case, old_runtimes, case.op("MatMul", weights, case.input(1, 55, 4)))[
        "Padding"
    ]


def test_a_block_of_rows_stays_in_rows(old_runtimes):
    case = Case()
    layers = layers_of(case, old_runtimes, block(case, case.input(1, 40, 16), 2))
    assert (layers["Permute"], layers["LayerNorm"]) == (0, 2)


@pytest.mark.parametrize(("is_read", "means"), [(False, 0), (True, 3)])
def test_a_stream_that_only_norms_read_needs_no_means(is_read, means, old_runtimes):
    case = Case()
    tokens = case.concat([case.op("Identity", case.weights(1, 1, 16)), tokens_of(case, 35)], 1)
    stream = block(case, case.add(tokens, case.weights(36, 16) + 3), 2)
    layers_of(
        case, old_runtimes, as_map(case, norm(case, stream)), *[as_map(case, stream)] * is_read
    )
    assert [settings[0] for settings in settings_of(case, "Convolution")].count(1) == means


def test_the_last_block_computes_only_the_token_that_is_read(old_runtimes):
    case = Case()
    y = case.slice(norm(case, block(case, tokens_of(case, 40), 2)), 1, 0, 1)
    layers = layers_of(case, old_runtimes, y)
    # The stem, keys and values take all tokens. Queries, projection and the MLP take one.
    assert (layers["Convolution"], layers["InnerProduct"]) == (3, 4)


@pytest.mark.parametrize("axis", [1, 2])
def test_a_slice_stays_behind_what_mixes_along_its_axis(axis, old_runtimes):
    case = Case()
    x = linear(case, case.input(1, 6, 8), 8)
    mixed = case.op("Softmax", x, axis=1), norm(case, x), case.add(x, case.input(1, 1, 8))
    assert layers_of(case, old_runtimes, *(case.slice(y, axis, 1, 3) for y in mixed))


def gated(case, x):
    return case.mul(x, case.op("Sigmoid", linear(case, x, shape_of(x)[-1])))


def mixed_as_a_map(case, x):
    width = shape_of(x)[-1]
    y = case.random_conv(as_map(case, x), width, (3, 3), width, pads=[1] * 4)
    return case.transpose(case.reshape(y, shape_of(y)[1:]), (1, 2, 0))


STEPS = {
    "block": lambda case, x: block(case, x, 2 if shape_of(x)[-1] % 2 == 0 else 1),
    "norm": norm,
    "narrow": lambda case, x: linear(case, x, 6),
    "widen": lambda case, x: linear(case, x, 36),
    "one channel": lambda case, x: case.add(x, linear(case, x, 1)),
    "residual": lambda case, x: case.add(x, linear(case, norm(case, x), shape_of(x)[-1])),
    "positions": lambda case, x: case.add(x, case.weights(*shape_of(x)[1:])),
    "offset": lambda case, x: case.add(x, case.weights(shape_of(x)[1], 1)),
    "swap": lambda case, x: case.transpose(x, (0, 2, 1)),
    "batch last": lambda case, x: case.transpose(x, (1, 0, 2)),
    "regroup": lambda case, x: case.reshape(x, (1, -1, shape_of(x)[-1])),
    "first token": lambda case, x: case.slice(x, 1, 0, 1),
    "first channels": lambda case, x: case.slice(x, 2, 0, min(4, shape_of(x)[2])),
    "twice": lambda case, x: case.concat([x, gated(case, x)], 1),
    "softmax": lambda case, x: case.add(x, case.op("Softmax", x, axis=-1)),
    "map": mixed_as_a_map,
}


@given(
    steps=st.lists(st.sampled_from(list(STEPS)), min_size=2, max_size=5),
    count=st.sampled_from([5, 34, 39]),
    batch=st.sampled_from([1, 2]),
    from_map=st.booleans(),
)
def test_any_sequence_of_steps_on_tokens_is_right(steps, count, batch, from_map):
    case = Case()
    x = tokens_of(case, count, 12, batch) if from_map else case.input(batch, count, 12)
    for step in steps:
        x = STEPS[step](case, x) if shape_of(x)[-1] > 2 else x
    case.check(x, targets=["ncnn"], tolerance=5e-5)


def test_a_softmax_over_channels_moves_nothing(old_runtimes):
    case = Case()
    y = case.op("Softmax", case.input(1, 12, 5, 7), axis=1)
    assert layers_of(case, old_runtimes, y)["Permute"] == 0


def test_a_linear_layer_merges_with_the_convolution_after_it(old_runtimes):
    case = Case()
    y = case.random_conv(as_map(case, linear(case, case.input(1, 6, 4), 16)), 16)
    layers = layers_of(case, old_runtimes, y)
    assert layers["Convolution"] + layers["Gemm"] == 1


def test_a_pyramid_of_max_pools_is_a_chain_of_short_ones(old_runtimes):
    case = Case()
    x = case.input(1, 4, 9, 11)
    pools = [case.op("MaxPool", x, kernel_shape=[n, n], pads=[n // 2] * 4) for n in (5, 9, 13)]
    layers_of(case, old_runtimes, case.concat(pools, 1))
    assert [pool[1] * pool[11] for pool in settings_of(case, "Pooling")] == [5] * 6


@pytest.mark.parametrize("with_padding", [0, 1])
def test_a_small_average_is_a_convolution(with_padding, old_runtimes):
    case = Case()
    window = {"kernel_shape": [3, 3], "pads": [1, 1, 0, 1], "count_include_pad": with_padding}
    y = case.op("AveragePool", case.input(1, 4, 6, 7), **window)
    assert "Pooling" not in layers_of(case, old_runtimes, y)


def test_a_7x7_depthwise_convolution_is_four_of_5x5(old_runtimes):
    case = Case()
    y = case.random_conv(case.input(1, 8, 9, 10), 8, (7, 7), 8, pads=[3, 2, 3, 4])
    layers_of(case, old_runtimes, y)
    assert [layer[1] for layer in settings_of(case, "ConvolutionDepthWise")] == [5] * 4


@pytest.mark.parametrize(
    ("window", "stride", "pad", "taps"), [(4, 4, 0, 1), (6, 2, 2, 3), (7, 4, 3, 2), (3, 2, 1, 3)]
)
def test_a_stem_takes_whole_patches(window, stride, pad, taps, old_runtimes):
    case = Case()
    x = case.input(1, 3, 16, 24)
    y = case.random_conv(x, 8, (window, window), strides=[stride] * 2, pads=[pad] * 4)
    assert layers_of(case, old_runtimes, y)["Reorg"] == (window != 3)
    assert settings_of(case, "Convolution")[0][1] == taps


@pytest.mark.slow
@pytest.mark.parametrize("half", [False, True])
def test_they_are_right_on_arm_with_values_whose_squares_overflow_float16(
    half, emulation, tmp_path
):
    case = Case()
    stream = tokens_of(case, 55, batch=2, scale=500.0)
    outputs = block(case, norm(case, stream), 2), case.op("Gelu", stream)
    case.check(*(as_map(case, y) for y in outputs), targets=["ncnn"])
    content = case.files["ncnn", "ncnn"]
    (tmp_path / "param").write_bytes(content.model)
    (tmp_path / "bin").write_bytes(content.weights)
    with start_agent(DeviceSpec("arm", "emulated:raspberry-pi-5")) as agent:
        options = {"weights": str(tmp_path / "bin"), "half": half}
        model = agent.load(NCNN.runner, str(tmp_path / "param"), "block", **options)
        actual, _ = agent.infer(model, case.inputs)
    assert parity_error([y[None] for y in actual], case.expected) < (1e-2 if half else 2e-5)
