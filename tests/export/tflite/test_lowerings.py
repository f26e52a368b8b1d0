"""Each operator, over shapes and attributes, in current and board-era runtimes."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from edgemeter.export.graph.nodes import Origin
from tests.export.graphs import Case, paddings, pairs, small, tflite_operators

FUNCTIONS = """Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg
Relu Round Selu Sigmoid Sign Sin Softplus Softsign Tanh"""
few = settings(max_examples=25)
broadcastable = st.lists(st.sampled_from([1, 3]), max_size=4)


def on_a_map(case, *shape):
    """An input that has been through a convolution, so that it lies channels last."""
    return case.random_conv(case.input(*shape), shape[1])


@pytest.mark.slow
@given(
    small,
    st.sampled_from([1, 2, 9]),
    small,
    pairs(1, 3),
    pairs(1, 3),
    pairs(1, 2),
    paddings(),
    pairs(5, 9),
)
def test_convolution(old_runtimes, groups, inputs, outputs, window, strides, gaps, pads, size):
    case = Case()
    x = case.input(1, groups * inputs, *size)
    y = case.random_conv(
        x, groups * outputs, window, groups, strides=strides, dilations=gaps, pads=pads
    )
    used = case.check_on_boards(old_runtimes, case.op("Relu", y))
    assert "TRANSPOSE" not in used


@pytest.mark.slow
@given(small, small, pairs(1, 4), pairs(1, 3), pairs(1, 2), paddings(1), pairs(0, 2))
def test_transposed_convolution(old_runtimes, groups, width, window, strides, gaps, pads, extra):
    case = Case()
    x, kernel = case.input(1, groups * width, 3, 4), case.weights(groups * width, 2, *window)
    attributes = {"strides": strides, "dilations": gaps, "pads": pads, "group": groups}
    extra = np.mod(extra, strides).tolist()
    y = case.op(
        "ConvTranspose", x, kernel, case.weights(2 * groups), output_padding=extra, **attributes
    )
    assert "TRANSPOSE" not in case.check_on_boards(old_runtimes, y)


@pytest.mark.slow
@given(
    st.sampled_from(["max", "dilated", 0, 1]),
    pairs(2, 3),
    pairs(1, 3),
    pairs(0, 1),
    st.integers(0, 1),
    pairs(5, 9),
)
def test_pooling(old_runtimes, kind, window, strides, pads, ceil_mode, size):
    case = Case()
    attributes = {
        "kernel_shape": window,
        "strides": strides,
        "pads": pads * 2,
        "ceil_mode": ceil_mode,
    }
    x = case.input(1, 3, *size)
    if kind in (0, 1):
        y = case.op("AveragePool", x, count_include_pad=kind, **attributes)
    else:
        y = case.op("MaxPool", x, dilations=[1 + (kind == "dilated"), 1], **attributes)
    case.check_on_boards(old_runtimes, y)


@pytest.mark.slow
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["floor", "round_prefer_ceil"]),
    pairs(2, 14),
    st.booleans(),
)
def test_resizing(old_runtimes, mode, coordinates, rounding, size, by_scale):
    case = Case()
    factors = np.array([1, 1, size[0] / 4, size[1] / 4], np.float32)
    how = [factors] if by_scale else [None, [1, 2, *size]]
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": rounding,
    }
    case.check_on_boards(
        old_runtimes, case.op("Resize", case.input(1, 2, 6, 6), None, *how, **attributes)
    )


@pytest.mark.slow
@given(
    st.sampled_from(["Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean"]),
    broadcastable,
    st.booleans(),
    st.booleans(),
)
def test_broadcasting(old_runtimes, op_type, shape, flipped, is_input):
    case = Case()
    x = case.op("Exp", case.mul(on_a_map(case, 3, 3, 3, 3), 0.2))
    y = case.op("Exp", case.input(*shape) if is_input else case.weights(*shape))
    case.check_on_boards(old_runtimes, case.op(op_type, *((y, x) if flipped else (x, y))))


@pytest.mark.parametrize(
    "op_type",
    FUNCTIONS.split(),
)
@settings(max_examples=5)
@given(st.lists(small, min_size=1, max_size=4), st.sampled_from([1.0, 8.0]))
def test_functions(old_runtimes, op_type, shape, spread):
    case = Case()
    case.check_on_boards(
        old_runtimes, case.op(op_type, case.mul(case.input(*shape[1:], 50), spread))
    )


@pytest.mark.parametrize(("op_type", "bound"), [("Erf", 3.5e-6), ("Gelu", 7e-6)])
def test_the_erf_polynomial_keeps_its_stated_bound(old_runtimes, op_type, bound):
    case = Case()
    case.check(case.op(op_type, case.input(100_000)))
    x = np.append(np.linspace(-12, 12, 99_998), [-1e4, 1e4]).astype(np.float32)
    (exact,) = old_runtimes.run("onnx", case.files["jetson-tx1", "onnx"], [x])
    (actual,) = old_runtimes.run("tflite", case.files["coral", "tflite"], [x])
    assert np.abs(actual - exact).max() < bound


@few
@given(st.sampled_from([(0, 6), (-1, 1), (0, None), (None, 0.5), (-0.3, 2)]))
def test_clip_fuses_where_tflite_has_it(old_runtimes, bounds):
    case = Case()
    y = case.op("Clip", on_a_map(case, 1, 3, 4, 4), *(b if b is None else float(b) for b in bounds))
    fused = case.check_on_boards(old_runtimes, y) == {"CONV_2D": 1}
    assert fused == (bounds[0] in (0, -1))


@pytest.mark.slow
@few
@given(st.sampled_from(["Softmax", "LogSoftmax", "ArgMax", "ArgMin", "CumSum"]), st.integers(-4, 3))
def test_along_an_axis(old_runtimes, op_type, axis):
    case = Case()
    x = on_a_map(case, 3, 3, 3, 3)
    y = (
        case.op(op_type, x, np.array(axis))
        if op_type == "CumSum"
        else case.op(op_type, x, axis=axis)
    )
    case.check_on_boards(old_runtimes, y)


@pytest.mark.slow
@few
@given(
    st.sampled_from(["constant", "reflect", "edge", "wrap"]),
    st.lists(st.integers(0, 3), min_size=6, max_size=6),
)
def test_padding(old_runtimes, mode, pads):
    case = Case()
    fill = np.array(0.5, np.float32) if mode == "constant" else None
    y = case.op("Pad", on_a_map(case, 1, 4, 4, 4), pads, fill, [1, -2, 3], mode=mode)
    case.check_on_boards(old_runtimes, y)


@pytest.mark.slow
@given(broadcastable, broadcastable, st.sampled_from(["left", "right", None]))
def test_matrix_products(old_runtimes, batch_a, batch_b, constant):
    case = Case()
    a = (case.weights if constant == "left" else case.input)(*batch_a[:3], 3, 3)
    b = (case.weights if constant == "right" else case.input)(*batch_b[:3], 3, 3)
    case.check_on_boards(old_runtimes, case.reshape(case.op("MatMul", a, b), (-1,)))


@pytest.mark.parametrize(
    "equation",
    ["bij,bjk->bik", "bij,bkj", "...i,...i->...", "abc,dbe->eda", "abc->ca", "abc,cde,efa->bdf"],
)
def test_einsum(old_runtimes, equation):
    case = Case()
    inputs = [case.input(3, 3, 3) for _ in equation.split(",")]
    case.check_on_boards(old_runtimes, case.op("Einsum", *inputs, equation=equation))


@pytest.mark.slow
@few
@given(st.sampled_from(["DCR", "CRD", None]), st.integers(2, 3), small)
def test_pixel_shuffles(old_runtimes, mode, side, width):
    case = Case()
    x = on_a_map(case, 1, side * side * width, 6, 6)
    y = case.op("DepthToSpace" if mode else "SpaceToDepth", x, blocksize=side, mode=mode)
    case.check_on_boards(old_runtimes, y)


@pytest.mark.slow
@few
@given(pairs(1, 3), pairs(1, 3), pairs(1, 2), pairs(0, 1), pairs(5, 8))
def test_fold(old_runtimes, window, strides, dilations, pads, size):
    case = Case()
    reach = (np.array(window) - 1) * dilations + 1
    patches = int(((np.add(size, pads) + pads - reach) // strides + 1).prod())
    x = case.input(1, 2 * window[0] * window[1], patches)
    y = case.op("Col2Im", x, size, window, strides=strides, dilations=dilations, pads=pads * 2)
    case.check_on_boards(old_runtimes, y)


@pytest.mark.slow
@few
@given(
    st.sampled_from(["Expand", "Tile"]),
    st.lists(st.sampled_from([1, 2, 10]), min_size=4, max_size=4),
)
def test_repeats(old_runtimes, op_type, counts):
    case = Case()
    if op_type == "Expand":
        counts[1] = 1
    case.check_on_boards(old_runtimes, case.op(op_type, on_a_map(case, 1, 2, 1, 1), counts))


@pytest.mark.slow
@few
@given(
    st.lists(
        pairs(-3, 2), min_size=1, max_size=4, unique_by=lambda pair: (pair[0] % 3, pair[1] % 3)
    )
)
def test_constant_indices(old_runtimes, indices):
    case = Case()
    x, updates = case.input(3, 3, 3), case.input(len(indices), 3)
    picked = case.op("GatherND", x, indices), case.op("GatherElements", x, [indices[:3]], axis=1)
    case.check_on_boards(old_runtimes, case.op("ScatterND", x, indices, updates), *picked)


@pytest.mark.slow
@few
@given(
    st.sampled_from(["ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceProd"]),
    st.sets(st.integers(0, 3), min_size=1, max_size=2),
)
def test_other_reductions(old_runtimes, op_type, axes):
    case = Case()
    case.check_on_boards(old_runtimes, case.op(op_type, on_a_map(case, 3, 3, 3, 3), sorted(axes)))


@pytest.mark.slow
@few
@given(
    st.sampled_from(["Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal"]), broadcastable
)
def test_comparing_and_choosing(old_runtimes, op_type, shape):
    case = Case()
    x, y = case.op("Round", on_a_map(case, 3, 3, 3, 3)), case.op("Round", case.input(*shape))
    case.check_on_boards(
        old_runtimes, case.op("Where", case.op(op_type, x, y), x, case.op("Neg", y))
    )


@given(st.booleans())
def test_the_nan_guard_stays_only_where_a_row_is_fully_masked(old_runtimes, fully):
    case = Case()
    mask = np.array([[0, -np.inf], [-np.inf if fully else 0, -np.inf]], np.float32)
    weights = case.op(
        "Softmax", case.add(case.op("MatMul", case.input(2, 3), case.input(3, 2)), mask)
    )
    guarded = case.op("Where", case.op("IsNaN", weights), 0.0, weights)
    if fully:
        assert "Where" in case.check(guarded, targets=["jetson-tx1"])
    else:
        assert "SELECT_V2" not in case.check_on_boards(old_runtimes, guarded)


def test_outputs_that_are_inputs_or_repeats(old_runtimes):
    case = Case()
    x = case.input(1, 2, 3, 4)
    y = case.op("Relu", x)
    case.check_on_boards(old_runtimes, y, x, y, case.op("Exp", case.weights(3)))


def test_versions_are_the_lowest_and_names_show_the_module():
    case = Case()
    case.origin = Origin(("body", "body.0"))
    y = case.random_conv(case.input(1, 2, 8, 8), 2, (3, 3), 2)
    case.check(case.random_conv(y, 2, (3, 3), 2, dilations=[2, 2]))
    content = case.files["coral", "tflite"]
    assert tflite_operators(content) == [("DEPTHWISE_CONV_2D", 1), ("DEPTHWISE_CONV_2D", 2)]
    tensors = schema.ModelT.InitFromPackedBuf(content, 0).subgraphs[0].tensors
    assert b"body.0/depthwise_conv_2d" in [tensor.name for tensor in tensors]
