"""Real networks for both boards, traced and exported once for all the tests that read them."""

import numpy as np
import pytest
import torch

from edgemeter.models.registry import ARCHITECTURES
from edgemeter.options.export import Int8Options
from tests import zoo
from tests.quick import export_for_boards
from tests.weights import seeded_builtin

INT8_METERS = ["meta-meter-xxs", "meta-meter-xs", "meta-meter-s", "meter-xxs", "pyra-meter-xxs"]
# These differ from a tested model only in their widths.
WIDER = ["meter-xs", "meter-s", "meta-meter-xs", "meta-meter-s", "pyra-meter-xs", "pyra-meter-s"]
# These are built much as EfficientNet, MobileViTv2, SegFormer, LeViT and Meta-METER,
# which the gate tests.
KINDRED = ["MobileNetV2", "MobileViT", "PVTv2", "SwiftFormer", "PoolFormer"]
INT8_ZOO = ["ConvNeXt", "MobileViTv2", "PoolFormer", "SegFormer", "ViT"]


def by_model(names):
    """Parameters that keep the tests of one model in one worker, which has its bundles."""
    repeats = dict.fromkeys(WIDER + KINDRED, (pytest.mark.exhaustive,))
    return [
        pytest.param(name, marks=[pytest.mark.xdist_group(name), *repeats.get(name, ())])
        for name in names
    ]


def export(name, folder):
    """A seeded network's bundles for the Coral and the TX1. Some get int8 files on the Coral."""
    if name in ARCHITECTURES:
        model, shape, frames = folder / "seeded.pt", ARCHITECTURES[name].input_shape, 3
        torch.save(seeded_builtin(ARCHITECTURES[name]).state_dict(), model)
    else:
        model, shape, frames = zoo.build(name), zoo.INPUT_SHAPE, 16
    if name not in INT8_METERS + INT8_ZOO:
        return export_for_boards(model, folder, input_shapes=[shape])
    np.save(
        folder / "inputs.npy", np.random.default_rng(1).standard_normal((frames, *shape[1:]), "f")
    )
    int8 = Int8Options(folder / "inputs.npy", quick=True)
    return export_for_boards(
        model, folder, input_shapes=[shape], precisions=["fp32", "fp16", "int8"], int8=int8
    )


def errors_in(old_runtimes, precisions, *bundles):
    """The error of each file of these precisions in its board's own runtime, by its path."""
    return {
        path: x for bundle in bundles for path, x in old_runtimes.errors(bundle, precisions).items()
    }


def largest_file(bundle):
    """The size in bytes of the bundle's largest float32 file."""
    return max(file.size_bytes for file in bundle.manifest.files if file.precision == "fp32")
