import copy

import numpy as np
import pytest
import torch
from torch import nn

import edgemeter
from edgemeter.boards.registry import TARGETS
from edgemeter.compression.cost import work_of
from edgemeter.compression.pruning import pruned_tensors
from edgemeter.errors import EdgemeterError
from edgemeter.models.layer_widths import take_tensors
from edgemeter.models.loading import load_model
from edgemeter.models.registry import ARCHITECTURES
from edgemeter.progress import SILENT
from tests.compression.networks import INPUTS as PHOTOS
from tests.compression.networks import RATES, Hybrid, built, cost_of, graph_of
from tests.training import tiny
from tests.weights import seed_weights, seeded_builtin

INPUTS = torch.randn(8, 3, 16, 16, generator=torch.Generator().manual_seed(0))
pytestmark = pytest.mark.slow


class Skipping(nn.Module):
    """A residual sum, a depthwise layer, a transposed one and a concatenation."""

    def __init__(self):
        super().__init__()
        self.stem = tiny.layer(3, 16)
        self.down = nn.Conv2d(16, 16, 3, 2, 1, groups=16)
        self.up = nn.ConvTranspose2d(16, 16, 2, 2)
        self.side = tiny.layer(3, 24)
        self.head = nn.Conv2d(40, 2, 3)

    def forward(self, x):
        y = self.stem(x)
        return self.head(torch.cat([y + self.up(self.down(y)), self.side(x)], 1))


def pruned(network, inputs, ratio):
    narrower = copy.deepcopy(network)
    take_tensors(narrower, pruned_tensors(network, inputs, ratio, RATES, SILENT))
    return narrower


def test_a_depthwise_layer_costs_more_on_a_coral_than_in_ncnn():
    shape = 1, 16, 16, 16
    depthwise = built(lambda build, x: build.conv(x, np.ones((16, 1, 3, 3)), group=16), shape)
    dense = built(lambda build, x: build.conv(x, np.ones((16, 16, 1, 1))), shape)
    coral, ncnn = (
        work_of(depthwise, TARGETS[name].rates).sum() / work_of(dense, TARGETS[name].rates).sum()
        for name in ("coral", "ncnn")
    )
    assert coral > 2 * ncnn


def test_a_width_that_the_modules_own_code_fixes_stays():
    class Fixed(Skipping):
        def forward(self, x):
            assert self.side[0].out_channels == 24
            return super().forward(x)

    narrower = pruned(seed_weights(Fixed()), INPUTS, 0.2)
    assert (narrower.side[0].out_channels, narrower.stem[0].out_channels) == (24, 8)


def test_few_weights_on_a_large_map_go_before_many_on_a_small_one():
    early, late = tiny.layer(3, 32), tiny.layer(8, 32)
    layers = early, nn.Conv2d(32, 8, 1), nn.AvgPool2d(4), late, nn.Conv2d(32, 8, 1)
    pruned_layers = pruned(seed_weights(nn.Sequential(*layers)), INPUTS, 0.01)
    assert (pruned_layers[0][0].out_channels, pruned_layers[3][0].out_channels) == (24, 32)


def test_channels_that_repeat_others_go_first_and_at_no_cost():
    network = seed_weights(Skipping())
    for tensor in network.side.state_dict().values():
        if tensor.ndim:
            tensor[1::3] = tensor[0::3]
    narrower = pruned(network, INPUTS, 0.1)
    assert (narrower.side[0].out_channels, narrower.stem[0].out_channels) == (16, 16)
    torch.testing.assert_close(narrower(INPUTS), network(INPUTS), rtol=0, atol=1e-3)


def test_coupled_layers_narrow_together():
    narrower = pruned(seed_weights(Skipping()), INPUTS, 0.4)
    assert (narrower.down.groups, narrower.up.in_channels, narrower.up.out_channels) == (8, 8, 8)
    assert narrower(INPUTS).shape == (8, 2, 14, 14)


def test_a_ratio_out_of_reach_says_what_is_possible():
    with pytest.raises(EdgemeterError, match=r"Cannot prune 90% .* give \d\d\.\d% at most"):
        pruned(seed_weights(Skipping()), INPUTS, 0.9)


def test_a_transformer_and_its_norms_narrow_with_the_maps_around_them():
    narrower = pruned(seed_weights(Hybrid()), PHOTOS, 0.5)
    assert narrower.transformer.norm.normalized_shape == (narrower.widen.out_channels,) < (24,)
    assert narrower.transformer.attention.out_features == 24
    assert narrower(torch.zeros(1, 3, 16, 48)).shape == (1, 1, 8, 24)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["meter-xxs", "pyra-meter-xxs"])
def test_attention_keeps_the_widths_that_it_needs(name):
    photos = torch.randn(2, 3, 128, 128, generator=torch.Generator().manual_seed(0))
    narrower = pruned(seeded_builtin(ARCHITECTURES[name]), photos, 0.3)
    assert narrower(torch.zeros(1, 3, 192, 256)).shape == (1, 1, 48, 64)


@pytest.mark.parametrize("ratio", [0.05, pytest.param(0.5, marks=pytest.mark.exhaustive)])
def test_a_pruned_checkpoint_exports_with_no_flag(ratio, tmp_path, old_runtimes):
    network = seeded_builtin(ARCHITECTURES["meta-meter-xxs"])
    torch.save(network.state_dict(), tmp_path / "whole.pt")
    photos = tiny.write_ramps(tmp_path / "photos", 5, labelled=False)
    small = {"input_shape": (1, 3, 64, 64), "batch_size": 4, "epochs": 1}
    best = edgemeter.train(tmp_path / "whole.pt", photos, tmp_path / "half", prune=ratio, **small)

    widths = [x.out_channels for x in load_model(best).module.modules() if isinstance(x, nn.Conv2d)]
    assert {width % 8 for width in widths[:-1]} == {0}
    bundle = edgemeter.export_model(best, tmp_path / "bundle", target="coral")
    model = bundle.manifest.model
    assert (model.name, model.size) == ("half", "XXS pruned")
    assert 0.8 - ratio < model.macs / (204e6 * 64 * 64 / (192 * 256)) < min(1, 1.1 - ratio)
    photo = torch.zeros(small["input_shape"])
    half, whole = (cost_of(graph_of(x, photo)) for x in (load_model(best).module, network))
    assert 0.9 - ratio < half / whole <= 1 - ratio
    assert max(old_runtimes.errors(bundle).values()) < 1e-4
