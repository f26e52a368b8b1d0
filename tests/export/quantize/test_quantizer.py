import numpy as np
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from edgemeter.backends.edgetpu.backend import LIMITS
from edgemeter.backends.edgetpu.estimate import estimate
from edgemeter.export.file_format import Content
from edgemeter.export.graph.editing import clone
from edgemeter.export.graph.layers import Weights, is_layer
from edgemeter.export.graph.nodes import UnsupportedOperator, result
from edgemeter.export.graph.qparams import QuantParams, encode_weights, is_integer, qparams_of
from edgemeter.export.parity import parity_error
from edgemeter.export.quantize import quantizer as quantizer_module
from edgemeter.export.quantize.balancing import balance_channels
from edgemeter.export.quantize.quantizer import QUICK, Quantizer
from edgemeter.export.quantize.ranges import layer_means, least_error_qparams
from edgemeter.export.quantize.simulation import Simulation
from edgemeter.export.quantize.stats import collect_stats
from edgemeter.export.quantize.variants import ModelQuantization
from edgemeter.export.tflite.writer import write_tflite
from edgemeter.options.export import Int8Options
from edgemeter.progress import SILENT
from edgemeter.schemas.enums import Precision
from tests.export.graphs import Case, open_here, paddings, pairs, tflite_operators
from tests.export.quantize.cases import CORAL, frames_for, loss_of, losses, quantizer_for


def attention(case, x):
    tokens = case.transpose(case.reshape(x, (1, 8, -1)), (0, 2, 1))
    q, k, v = (case.random_linear(tokens, 8) for _ in range(3))
    logits = case.mul(case.op("MatMul", q, case.transpose(k, (0, 2, 1))), 1e-3)
    return case.op("MatMul", case.op("Softmax", logits), case.add(v, 50.0))


def group_norm(case, x):
    one = np.ones(1, np.float32)
    heavy_tailed = case.op("Relu", case.mul(x, case.op("Relu", x)))
    normal = case.op("InstanceNormalization", case.reshape(heavy_tailed, (1, 1, -1)), one, one * 0)
    return case.random_conv(case.reshape(normal, (1, 8, 36, 36)), 8)


def layer_norm(case, x, scale=1.0):
    tokens = case.transpose(case.mul(x, scale), (0, 2, 3, 1))
    return case.random_linear(case.op("LayerNormalization", tokens, case.weights(8)), 8)


def unary(op_type, **attributes):
    return lambda case, x: case.op(op_type, x, **attributes)


PATTERNS = {
    **{name: unary(name) for name in ("Abs", "Gelu", "HardSwish", "LeakyRelu", "Sigmoid", "Tanh")},
    "max pool": unary("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "average pool": unary("AveragePool", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    "clip": lambda case, x: case.op("Clip", x, -2.0, 3.0),
    "relu6": lambda case, x: case.op("Clip", x, 0.0, 6.0),
    "resize": lambda case, x: case.op("Resize", x, None, None, [1, 8, 50, 50], mode="linear"),
    "transposed": lambda case, x: case.op(
        "ConvTranspose", x, case.weights(8, 8, 3, 3), case.weights(8), strides=[2, 2], pads=[1] * 4
    ),
    "gate": lambda case, x: case.mul(x, case.op("Sigmoid", case.mean(x, [2, 3]))),
    "fixed grids joined": lambda case, x: case.concat(
        [case.op("Sigmoid", x), case.op("Tanh", x)], 1
    ),
    "quotient": lambda case, x: case.op("Div", x, case.add(case.op("Sigmoid", x), 1.0)),
    "constant joined": lambda case, x: case.op("Concat", case.weights(1, 8, 1, 36), x, axis=2),
    "group norm": group_norm,
    "layer norm": layer_norm,
    "layer norm near epsilon": lambda case, x: layer_norm(case, x, 1e-3),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PATTERNS)
def test_patterns_survive_eight_bits(name, old_runtimes):
    case = Case()
    x = case.mul(case.random_conv(case.input(1, 8, 36, 36), 8), 0.5)
    quantizer = quantizer_for(case, PATTERNS[name](case, x))
    integer = quantizer.integer().graph
    assert all(map(is_integer, integer))
    for graph in (integer, quantizer.mixed().graph):
        assert max(losses(case, quantizer, graph, old_runtimes)) < 0.08


@pytest.mark.slow
@settings(max_examples=15)
@given(st.sampled_from([1, 2, 8]), pairs(1, 3), pairs(1, 2), paddings(1), st.booleans())
def test_the_files_compute_what_the_simulation_does(
    old_runtimes, groups, window, strides, pads, relu
):
    case = Case()
    y = case.random_conv(case.input(1, 8, 9, 8), 16, window, groups, strides=strides, pads=pads)
    graph = quantizer_for(case, case.op("Relu", y) if relu else y).integer().graph
    # Unlike channels end in a float product, with factors up to 1.
    rounded = [grid for node in graph if (grid := qparams_of(node.outputs[0]))]
    (frame,), step = frames_for(case, 1), rounded[-1].scale
    (expected,) = Simulation(graph).run(frame)
    content = write_tflite(graph, CORAL["tflite"])
    for (actual,) in (
        old_runtimes.run("tflite", content, frame),
        open_here("tflite", Content(content), graph)(frame),
    ):
        assert np.abs(actual - expected.numpy()).max() < 1.01 * step


def test_a_skip_a_hundred_times_smaller_is_not_lost(old_runtimes, monkeypatch):
    def loss():
        case = Case()
        x = case.input(1, 8, 8, 8)
        joined = case.concat([case.mul(case.random_conv(x, 8), 100.0), case.random_conv(x, 8)], 1)
        kernel = case.weights(8, 16, 3, 3) * np.repeat([0.01, 1], 8)[:, None, None]
        quantizer = quantizer_for(case, case.conv(joined, kernel))
        return max(losses(case, quantizer, quantizer.integer().graph, old_runtimes))

    assert loss() < 0.04
    monkeypatch.setattr(quantizer_module, "balance_channels", lambda *_: None)
    assert loss() > 0.3


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_balancing_is_exact(seed):
    case = Case()
    case.random = np.random.default_rng(seed)

    def uneven(x, groups=1):
        y = case.random_conv(x, 4, (3, 3), groups, pads=[1] * 4)
        return case.mul(y, np.exp(case.weights(4, 1, 1)))

    first = case.op("Relu", uneven(case.input(1, 4, 6, 6)))
    summed = case.add(first, uneven(case.op("Relu", uneven(first, 4))))
    pinned = uneven(summed)
    y = uneven(case.concat([summed, pinned, uneven(case.op("Tanh", pinned))], 1))
    quantizer_for(case, y)
    balanced, frames = clone(case.graph), frames_for(case, 2)
    balance_channels(balanced, collect_stats(balanced, frames))
    before, after = (
        Simulation(graph).run(frames[0])[0].numpy() for graph in (case.graph, balanced)
    )
    assert parity_error([after], [before]) < 1e-5


def test_even_attention_survives_a_softmax_in_steps_of_1_in_256(old_runtimes):
    case = Case()
    quantizer = quantizer_for(case, attention(case, case.input(1, 8, 12, 16)))
    content = write_tflite(quantizer.integer().graph, CORAL["tflite"])
    (frame,) = frames_for(case, 1, seed=2)
    (actual,), (expected,) = old_runtimes.run("tflite", content, frame), quantizer.reference(frame)
    assert np.abs(actual - expected).max() < 0.5  # 192 weights of 1/256 would lose a quarter of 50


def test_mixed_keeps_attention_and_narrow_layers_in_float():
    case = Case()
    y = attention(case, case.op("Relu", case.random_conv(case.input(1, 3, 4, 4), 8)))
    graph = quantizer_for(case, y).mixed().graph
    floats = {node.op_type for node in graph if not is_integer(node)}
    assert floats >= {"Conv", "MatMul", "Softmax"}
    assert "Linear" not in floats
    assert not any(map(qparams_of, (*graph.inputs, *graph.outputs)))


def test_an_operator_without_an_int8_kernel_is_named():
    case = Case()
    wave = case.op("Sin", case.random_conv(case.input(1, 8, 4, 4), 8))
    quantizer = quantizer_for(case, case.random_conv(wave, 8))
    with pytest.raises(UnsupportedOperator, match=r"Sin .* no int8 form"):
        quantizer.integer()
    used = [
        name for name, _ in tflite_operators(write_tflite(quantizer.mixed().graph, CORAL["tflite"]))
    ]
    layer = ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]
    assert used == [*layer, "SIN", *layer]


def deep_network(steps=0):
    case = Case()
    x = case.input(1, 8, 8, 8)
    for _ in range(4):
        x = case.op("Relu", case.mul(case.random_conv(x, 8, (3, 3), pads=[1] * 4), 0.2))
    return case, quantizer_for(case, case.random_conv(x, 8), steps=steps)


def test_bias_correction_restores_the_means():
    case, quantizer = deep_network()
    graph, frames = quantizer.integer().graph, quantizer_module.spaced(quantizer.frames, 16)
    wanted, actual = (
        list(layer_means(version, frames).values())[-1] for version in (case.graph, graph)
    )
    last = [node for node in graph if is_layer(node)][-1]
    assert (actual - wanted).abs().max() < qparams_of(result(last)).scale / 100


def test_a_bias_correction_that_does_harm_is_undone(monkeypatch):
    def harm(graph, means, frames):
        for layer in means:
            Weights.of(layer).shift_outputs(np.float32(5)).store_in(layer)

    monkeypatch.setattr(quantizer_module, "correct_biases", harm)
    _, quantizer = deep_network()
    assert quantizer.loss(quantizer.integer().graph, quantizer.frames) < 0.1


@pytest.mark.slow
def test_fine_tuning_lowers_the_loss_and_repeats():
    def tuned():
        _, quantizer = deep_network(steps=150)
        start = quantizer.integer()
        for value in start.groups[2]:  # a range that calibration got badly wrong
            value.meta["grid"] = QuantParams(
                qparams_of(value).scale / 3, qparams_of(value).zero_point
            )
        graphs = quantizer.fine_tune(start, 0, SILENT, ""), start.graph
        files = [write_tflite(graph, CORAL["tflite"]) for graph in graphs]
        runners = map(open_here, ["tflite"] * 2, map(Content, files), graphs)
        return files[1], [loss_of(quantizer, x, quantizer.frames) for x in runners]

    with torch.no_grad():  # as a user's script may have it
        content, (before, after) = tuned()
    assert after < before / 2
    assert tuned()[0] == content


def test_one_outlier_does_not_take_the_grid():
    values = np.append(np.random.default_rng(0).uniform(0, 1, 10_000_000), 8)
    assert 1 < least_error_qparams(np.histogram(values, 2048, (0, 8))[0], 0, 8).bounds[1] < 5


def test_a_dead_channel_keeps_its_bias():
    kernel, bias = np.array([1, 1e-30]).reshape(2, 1, 1, 1), np.array([0, 5.0])
    levels, stored, scales = encode_weights(kernel, bias, QuantParams(1e-3, -128))
    assert levels.ravel().tolist() == [127, 0]
    assert stored[1] * scales[1] * 1e-3 == pytest.approx(5)


def small_groups(case, x):
    ones = np.ones(4, np.float32)
    normal = case.op("InstanceNormalization", case.reshape(x, (1, 4, -1)), ones, ones * 0)
    return case.random_conv(case.reshape(normal, (1, 8, 4, 6)), 8)


def rows_of_six(case, x):
    tokens = case.random_linear(case.transpose(x, (0, 2, 3, 1)), 6)
    normal = case.op("LayerNormalization", case.add(tokens, 3.0), np.ones(6, np.float32))
    return case.random_linear(normal, 8)


@pytest.mark.parametrize("norm", [small_groups, rows_of_six])
def test_norms_over_any_number_of_channels_suit_the_edge_tpu(norm, old_runtimes):
    case = Case()
    quantizer = quantizer_for(case, norm(case, case.random_conv(case.input(1, 8, 4, 6), 8)))
    graph = quantizer.integer().graph
    model = schema.ModelT.InitFromPackedBuf(write_tflite(graph, CORAL["tflite"]))
    assert estimate(model, LIMITS).blocker is None
    assert max(losses(case, quantizer, graph, old_runtimes)) < 0.08


def test_tighter_grids_are_taken_where_rare_peaks_would_round_the_rest_away():
    case = Case()
    x = case.conv(case.input(1, 8, 48, 48), np.eye(8)[:, :, None, None])
    squashed = case.op("Tanh", case.random_conv(case.mul(x, case.op("Sigmoid", x)), 8))
    heavy_tailed = np.random.default_rng(0).standard_t(4, (16, 1, 1, 8, 48, 48))
    frames = list(map(list, heavy_tailed.astype(np.float32)))
    quantizer_for(case, squashed)
    quantizer = Quantizer(case.graph, frames, CORAL["tflite"], QUICK)
    options = Int8Options(quick=True)
    chosen = ModelQuantization(case.graph, frames, options, CORAL["tflite"], None, SILENT)
    wide, tight = quantizer.integer().graph, chosen.graph(Precision.INT8)
    assert quantizer.loss(tight, frames) < 0.8 * quantizer.loss(wide, frames)
