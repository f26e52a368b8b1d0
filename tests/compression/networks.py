"""Small networks with the patterns that the steps look for."""

import numpy as np
import torch
from torch import nn

from edgemeter.boards.registry import TARGETS
from edgemeter.compression.cost import work_of
from edgemeter.compression.moments import moments_of
from edgemeter.compression.network import Network
from edgemeter.compression.onnx_files import name_nodes
from edgemeter.export.capture.tracing import capture_module
from edgemeter.export.graph.builder import Builder, new_graph, new_value
from edgemeter.export.graph.editing import set_outputs
from edgemeter.export.rewrites import simplify
from tests.training import tiny

RATES = TARGETS["ncnn"].rates
INPUTS = torch.randn(24, 3, 32, 32, generator=torch.Generator().manual_seed(0))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.expand = nn.Conv2d(width, 2 * width, 1)
        self.depthwise = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        self.project = nn.Conv2d(2 * width, width, 1)

    def forward(self, x):
        return x + self.project(self.depthwise(self.expand(x).relu()).relu())


class Transformer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.Linear(width, 3 * 8)
        self.projection = nn.Linear(8, width)
        self.mlp = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, width))

    def forward(self, maps):
        x = maps.flatten(2).mT
        q, k, v = self.attention(self.norm(x)).chunk(3, -1)
        x = x + self.projection((q @ k.mT).softmax(-1) @ v)
        return (x + self.mlp(x)).mT.reshape(maps.shape)


class Hybrid(nn.Module):
    """A residual block, a gate, a transformer, a group norm and a decoder with a skip."""

    def __init__(self):
        super().__init__()
        self.stem = tiny.layer(3, 16, 2)
        self.block = Residual(16)
        self.down = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(16, 24, 3, 1, 1), nn.SiLU())
        self.widen = nn.Conv2d(24, 24, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(24, 24, 1), nn.Hardsigmoid())
        self.transformer = Transformer(24)
        self.mix = nn.Sequential(nn.Conv2d(24, 16, 1), nn.GroupNorm(1, 16), nn.LeakyReLU())
        self.up = nn.ConvTranspose2d(16, 16, 3, 2, 1, 1)
        self.head = nn.Conv2d(32, 1, 3, padding=1)

    def forward(self, photo):
        skip = self.block(self.stem(photo))
        x = self.widen(self.down(skip))
        x = self.mix(self.transformer(x * self.gate(x)))
        return self.head(torch.cat([self.up(x), skip], 1))


def built(make, shape=(1, 3, 16, 16)):
    build = Builder(new_graph())
    build.graph.inputs.append(x := new_value(shape, np.float32, "x"))
    set_outputs(build.graph, [make(build, x)])
    return build.graph


def graph_of(network, inputs=INPUTS):
    graph = capture_module(network, [inputs[:1].numpy()]).graph
    simplify(graph)
    name_nodes(graph)
    return graph


def cost_of(graph):
    return work_of(graph, RATES).sum()


def applied(cut, graph, inputs=INPUTS):
    return cut.apply(moments_of(Network(graph), cut.probes, inputs))


def error_of(graph, expected, inputs=INPUTS):
    """The RMS error of the graph's first output, against the spread of the expected one."""
    errors = Network(graph)(inputs)[0] - expected
    return (errors.square().mean() / expected.var()).sqrt().item()
