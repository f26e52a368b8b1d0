from unittest.mock import patch

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgemeter.export.graph.values import shape_of
from edgemeter.export.rewrites import cpu
from tests.export.graphs import Case, paddings, pairs, sides, small

pytestmark = pytest.mark.slow


@given(small, small, pairs(1, 3), pairs(1, 2), pairs(1, 2), paddings())
def test_a_convolution_absorbs_the_pointwise_after_it(inputs, width, window, strides, gaps, pads):
    case = Case()
    x = case.input(1, inputs, 7, 8)
    y = case.random_conv(x, width, window, strides=strides, dilations=gaps, pads=pads)
    assert case.check(case.random_conv(y, width)) == {"Conv": 1}


@given(paddings(1))
def test_a_biased_pointwise_merges_forwards_only_without_padding(pads):
    case = Case()
    y = case.random_conv(case.random_conv(case.input(1, 2, 6, 6), 5), 3, (3, 2), pads=pads)
    assert case.check(y) == {"Conv": 2 if any(pads) else 1}


def test_a_bottleneck_is_cheaper_as_it_is():
    case = Case()
    y = case.random_linear(case.random_linear(case.input(3, 16), 2), 16)
    assert case.check(y) == {"Linear": 2}


@given(st.sampled_from([3, 5]), st.sampled_from([3, 5]), sides, sides, st.booleans())
def test_pool_minus_input(kh, kw, h, w, counts_padding):
    case = Case()
    x, pads = case.input(1, 3, h, w), [kh // 2, kw // 2] * 2
    pooled = case.op(
        "AveragePool", x, kernel_shape=[kh, kw], pads=pads, count_include_pad=int(counts_padding)
    )
    assert (case.check(case.op("Sub", pooled, x)) == {"Conv": 1}) == counts_padding


@given(st.lists(small, min_size=2, max_size=3))
def test_a_split_layer_becomes_several(widths):
    case = Case()
    y = case.random_linear(case.input(2, 3, 5), sum(widths))
    parts = case.ops("Split", [y, widths], {"axis": -1}, count=len(widths))
    assert case.check(*parts) == {"Linear": len(widths)}


@given(paddings(), paddings(1))
def test_zero_padding_joins_the_convolution(outer, own):
    case = Case()
    x = case.pad(case.input(1, 2, 5, 6), [0, 0, *outer[:2], 0, 0, *outer[2:]])
    assert case.check(case.random_conv(x, 3, (3, 3), strides=[2, 2], pads=own)) == {"Conv": 1}


@given(st.sampled_from([(32, 48), (48, 80)]), pairs(23, 27), paddings(), st.booleans())
def test_winograd(old_runtimes, channels, size, pads, relu):
    case = Case()
    y = case.random_conv(case.input(1, channels[0], *size), channels[1], (3, 3), pads=pads)
    with patch.object(cpu, "_MIN_MACS_ON_X86", 0):  # a map that large would be slow to check
        used = case.check_on_boards(old_runtimes, case.op("Relu", y) if relu else y)
    assert (used["CONV_2D"], used["TRANSPOSE"], used["RELU"]) == (6, 0, 0)
    written = onnx.load_from_string(case.files["host", "onnx"])
    assert sum(node.op_type == "Conv" for node in written.graph.node) in (12, 18), shape_of(y)


@pytest.mark.parametrize(
    ("widths", "is_read_whole", "slices"),
    [([16, 32], False, 0), ([8, 24], False, 2), ([16, 16], True, 2)],
)
@pytest.mark.parametrize("is_silu", [True, False])
def test_on_x86_each_part_of_an_activated_convolution_has_its_own(
    widths, is_read_whole, slices, is_silu
):
    case = Case()
    y = case.random_conv(case.input(1, 4, 5, 6), sum(widths), (3, 3))
    y = case.mul(y, case.op("Sigmoid", y)) if is_silu else case.op("Relu", y)
    case.check(*case.ops("Split", [y, widths], {"axis": 1}, count=2), *[y] * is_read_whole)
    written = onnx.load_from_string(case.files["host", "onnx"])
    assert sum(node.op_type == "Slice" for node in written.graph.node) == slices


@pytest.mark.parametrize(("side", "is_joined"), [(80, False), (8, True)])
def test_on_x86_large_maps_are_mixed_without_being_joined(side, is_joined):
    case = Case()
    parts = [case.input(1, channels, side, side) for channels in (16, 32)]
    case.check(case.random_conv(case.concat(parts, 1), 16))
    written = onnx.load_from_string(case.files["host", "onnx"])
    assert any(node.op_type == "Concat" for node in written.graph.node) == is_joined


@given(pairs(2, 3), pairs(1, 2), paddings())
def test_a_single_output_channel(window, strides, pads):
    case = Case()
    case.check(case.random_conv(case.input(2, 8, 6, 7), 1, window, strides=strides, pads=pads))
    assert len(onnx.load_from_string(case.files["host", "onnx"]).graph.node) == 2


@settings(max_examples=20)
@given(st.permutations([8, 4, 2]), st.sampled_from(["linear", "nearest"]), st.integers(2, 5))
def test_channels_are_mixed_before_maps_are_enlarged(map_sides, mode, outputs):
    case = Case()
    maps = [case.input(1, 4, side, side) for side in map_sides]
    parts = [
        x if side == 8 else case.op("Resize", x, None, None, [1, 4, 8, 8], mode=mode)
        for x, side in zip(maps, map_sides, strict=True)
    ]
    left = case.check(case.random_conv(case.concat(parts, 1), outputs))
    assert left["Conv"] == (3 if outputs <= 4 else 1)
