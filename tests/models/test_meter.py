import json

import numpy as np
import pytest
import torch

from edgemeter.errors import UsageError
from edgemeter.models.registry import ARCHITECTURES
from tests.weights import seeded_builtin

PARAMETERS = {
    "meter-xxs": 713_464,
    "meta-meter-xxs": 682_504,
    "pyra-meter-xxs": 1_077_704,
    "meter-xs": 1_449_760,
    "meta-meter-xs": 1_403_320,
    "pyra-meter-xs": 2_291_800,
    "meter-s": 3_295_168,
    "meta-meter-s": 3_220_864,
    "pyra-meter-s": 5_527_168,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_count(name):
    assert sum(p.numel() for p in ARCHITECTURES[name].build().parameters()) == PARAMETERS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", PARAMETERS)
def test_keys_and_outputs_match_the_authors(name, real_data):
    architecture = ARCHITECTURES[name]
    network = seeded_builtin(architecture)
    layout = {architecture.released_key(k): list(v.shape) for k, v in network.state_dict().items()}
    assert layout == json.loads((real_data / "meter/layouts.json").read_text())[name]

    blocks = []
    for block in network.encoder.mvit:
        block.transformer.register_forward_hook(lambda _, __, output: blocks.append(output))
    photo = np.random.RandomState(0).standard_normal((1, 3, 192, 256))
    with torch.no_grad():
        depth = network(torch.tensor(photo, dtype=torch.float32))
    expected = np.load(real_data / "meter/expected.npz")
    np.testing.assert_allclose(depth, expected[name], atol=1e-5, rtol=0)
    for part, output in zip(["T1", "T2", "T3"], blocks, strict=True):
        np.testing.assert_allclose(
            output.flatten()[:512], expected[f"{name}/{part}"], atol=5e-5, rtol=0
        )


@pytest.mark.parametrize("name", ["meter-xxs", "meta-meter-xxs", "pyra-meter-xxs"])
@pytest.mark.parametrize("size", [(224, 224), (480, 640), (1, 1), (188, 256)])
def test_a_refused_size_names_one_that_runs(name, size):
    architecture = ARCHITECTURES[name]
    height, width = architecture.config.nearest_size(*size)
    with pytest.raises(UsageError, match=f"nearest size that fits is 1x3x{height}x{width}"):
        architecture.check_input([(1, 3, *size)])
    with torch.no_grad():
        depth = architecture.build()(torch.zeros(1, 3, height, width))
    assert depth.shape == (1, 1, height // 4, width // 4)


def test_a_narrow_skip_is_padded():
    architecture = ARCHITECTURES["meter-xxs"]
    architecture.check_input([(1, 3, 192, 636)])
    assert architecture.build()(torch.zeros(1, 3, 192, 636)).shape == (1, 1, 48, 160)
