"""The made-up networks behind the stored files. The checkpoints name these, so they stay."""

import torch
from torch import nn


def depth():
    network = nn.Sequential(
        nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU()),
        nn.Sequential(nn.Conv2d(32, 8, 1), nn.ReLU()),
        nn.Conv2d(8, 1, 1),
    )
    return network, torch.zeros(1, 3, 24, 32)
