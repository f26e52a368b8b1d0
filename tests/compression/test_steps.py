import numpy as np
import pytest

from edgemeter.backends.base import LayerRates, Rate
from edgemeter.compression.choosing import Chooser
from edgemeter.compression.cost import CostModel, work_of
from edgemeter.compression.dropping import drop_blocks
from edgemeter.compression.input_size import resized, size_of_input, smaller_inputs
from edgemeter.compression.linearising import linearise_activations
from edgemeter.compression.narrowing import narrow_channels
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import as_onnx, from_onnx, name_of
from edgemeter.compression.shrinker import STEPS
from edgemeter.export.graph.evaluation import open_model
from edgemeter.export.graph.layers import is_layer
from edgemeter.tasks.distilling import relative_error
from tests.compression.networks import INPUTS, Hybrid, applied, built, cost_of, error_of, graph_of
from tests.weights import seed_weights

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("steps")]


@pytest.fixture(scope="module")
def hybrid():
    """The network, its graph and its outputs. Its residual block is linear in effect."""
    network = seed_weights(Hybrid()).eval().requires_grad_(False)
    network.block.expand.bias += 100
    network.block.depthwise.weight.zero_()[:, :, 1, 1] = 1
    network.block.project.bias -= 100 * network.block.project.weight.sum((1, 2, 3))
    expand = network.transformer.mlp[0]
    expand.weight[24:], expand.bias[24:] = expand.weight[:8], expand.bias[:8]
    return network, graph_of(network), network(INPUTS)


def cut_of(step, graph, text):
    (cut,) = (cut for cut in step(graph) if text in cut.words)
    return cut


def test_a_graph_runs_on_a_batch_as_its_module_does(hybrid):
    _, graph, outputs = hybrid
    assert error_of(graph, outputs) < 1e-4


def test_operators_on_the_first_axis_and_rare_ones_keep_the_frames_apart():
    def make(build, x):
        planes = build.reshape(x, (3, 256))
        token = build.concat([planes, build.op("Identity", np.ones((1, 256), np.float32))], 0)
        return build.op("Cos", build.transpose(build.op("Softmax", token, axis=0), [1, 0]))

    graph, inputs = built(make), INPUTS[:3, :, :16, :16]
    alone = [open_model(as_onnx(graph))([frame[None].numpy()])[0] for frame in inputs]
    np.testing.assert_allclose(Network(graph)(inputs)[0], np.concatenate(alone), atol=1e-6)


def test_a_stored_graph_comes_back_with_its_layers_and_their_names(hybrid):
    _, graph, outputs = hybrid
    again = from_onnx(as_onnx(graph).SerializeToString())
    assert [name_of(x) for x in again if is_layer(x)] == [name_of(x) for x in graph if is_layer(x)]
    assert cost_of(again) == cost_of(graph)
    assert error_of(again, outputs) < 1e-4


def test_blocks_are_found_by_their_pattern(hybrid):
    assert {cut.words for cut in drop_blocks(hybrid[1]) if "linear" in cut.words} == {
        f"The {block} is one linear layer"
        for block in (
            "residual branch in block",
            "gate in gate.1",
            "attention in transformer",
            "residual branch in transformer.mlp",
            "transformer in transformer",
            "branch from down.1 to up",
        )
    }


def test_every_cut_leaves_a_file_that_computes_what_was_trained(hybrid):
    _, graph, outputs = hybrid
    cuts = [cut for step in STEPS for cut in step(graph)]
    assert len({cut.key for cut in cuts}) == len(cuts) > 15
    for cut in cuts:
        smaller = applied(cut, graph)
        (in_file,) = open_model(as_onnx(smaller))([INPUTS[1:2].numpy()])
        np.testing.assert_allclose(Network(smaller)(INPUTS[:2])[0][1:], in_file, atol=2e-3)
    assert error_of(graph, outputs) < 1e-4, "the original is left as it was"


def test_a_block_that_is_linear_goes_without_harm(hybrid):
    _, graph, outputs = hybrid
    smaller = applied(cut_of(drop_blocks, graph, "in block is one"), graph)
    assert error_of(smaller, outputs) < 0.01
    assert sum(map(is_layer, smaller)) == sum(map(is_layer, graph)) - 2


def test_a_dropped_transformer_leaves_no_layer_and_no_movement(hybrid):
    graph = hybrid[1]
    smaller = applied(cut_of(drop_blocks, graph, "The transformer"), graph)
    assert not {"Linear", "Softmax", "Transpose"} & {node.op_type for node in smaller}
    assert sum(x.op_type == "Conv" for x in smaller) == sum(x.op_type == "Conv" for x in graph)


def test_without_its_activation_two_layers_are_one(hybrid):
    graph = hybrid[1]
    smaller = applied(cut_of(linearise_activations, graph, "down.1 and widen"), graph)
    assert sum(map(is_layer, smaller)) == sum(map(is_layer, graph)) - 1


def test_channels_that_repeat_others_go_at_no_cost(hybrid):
    _, graph, outputs = hybrid
    smaller = applied(cut_of(narrow_channels, graph, "mlp.0 has 24"), graph)
    assert error_of(smaller, outputs) < 0.01


def test_attention_and_the_outputs_keep_their_widths(hybrid):
    narrowed = {cut.words.split()[0] for cut in narrow_channels(hybrid[1])}
    assert {"stem.0", "widen", "up", "mix.0"} <= narrowed
    assert not {"transformer.attention", "head"} & narrowed


def test_the_harmless_cuts_are_chosen_first(hybrid):
    _, graph, outputs = hybrid
    chooser = Chooser(STEPS, cost_of, lambda ours, theirs: relative_error(ours, theirs).square())
    smaller = next(x for _, x in chooser.cuts(graph, INPUTS) if cost_of(x) < 0.85 * cost_of(graph))
    assert error_of(smaller, outputs) < 0.02


def test_a_smaller_input_gives_what_the_module_gives_for_it(hybrid):
    network, graph, _ = hybrid
    assert [size_of_input(smaller) for smaller in smaller_inputs(graph)] == [(24, 24), (16, 16)]
    photos = INPUTS[:, :, :24, :16]
    assert error_of(resized(graph, (24, 16)), network(photos), photos) < 1e-4
    assert resized(graph, (18, 18)) is None, "the skip would not fit the enlarged map"


def test_weights_for_each_pixel_allow_no_other_size():
    graph = built(lambda build, x: build.linear(build.reshape(x, (1, -1)), np.ones((2, 768))))
    assert not list(smaller_inputs(graph))


@pytest.mark.parametrize(
    ("kernels", "each_pixel"),
    [
        ([(24, 3, 1, 1)], 72 + 10 * 3 + 100 * 24),
        ([(3, 1, 3, 3)], 5 * 27),
        ([(16, 3, 1, 1), (2, 16, 3, 3)], 1678 + 288 / 2),
        # Export merges these, so narrowing their middle would save nothing.
        ([(32, 3, 3, 3), (16, 32, 1, 1)], 432 + 10 * 3 + 100 * 16),
    ],
)
def test_costs_worked_by_hand(kernels, each_pixel):
    def make(build, x):
        for kernel in kernels:
            groups = x.shape[1] // kernel[1]
            x = build.conv(x, np.ones(kernel), group=groups, pads=[kernel[2] // 2] * 4)
        return x

    rates = LayerRates(Rate(1, 10, 100), winograd=Rate(0.5, 0, 0), depthwise=Rate(5, 0, 0))
    assert work_of(built(make), rates).sum() == 16 * 16 * each_pixel


def test_a_devices_times_correct_the_rates():
    works = np.array([[50.0, 50], [50, 25], [25, 50]])
    assert CostModel(works[:1], [10], are_alike=True)([50, 0]) == pytest.approx(5)
    true_rates = [0.16, 0.04]
    assert CostModel(works, works @ true_rates, are_alike=True)([50, 0]) == pytest.approx(8, 0.02)
