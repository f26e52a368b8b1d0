"""Models of a few lines, in PyTorch and in ONNX's text form, and a listener for their exports."""

import numpy as np
import onnx
import torch
from torch import nn

from edgemeter.progress import Progress
from tests.weights import seed_weights


class Calls(nn.Module):
    """A function of the inputs. With `layers`, it gets this module first."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, seed_weights(layer))

    def forward(self, *inputs):
        return self.function(*[self] * bool(self._modules), *inputs)


class Warnings(Progress, list):
    warn = list.append


def conv(inputs=3, outputs=8):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def plain_net():
    return seed_weights(nn.Sequential(conv(), nn.ReLU(), conv(8, 8))).eval()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def photo():
    return torch.tensor(noise(1, 3, 12, 16))


def parsed(signature, body, opset=20, **weights):
    """An ONNX model from text such as "(float[4] x) => (float[] y)" and "y = Relu(x)"."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    for name, value in weights.items():
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def saved(folder, model):
    onnx.save(model, folder / "source.onnx")
    return folder / "source.onnx"
