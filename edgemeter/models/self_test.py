"""A made-up network for `doctor --self-test`, with one block for each kind of operator."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

CHANNELS, SIDE = 16, 16  # of what every block takes and gives
SHAPE = (1, CHANNELS, SIDE, SIDE)


class _Arithmetic(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        a, b = x.chunk(2, 1)
        return torch.cat([a * b + a, torch.maximum(a, b) - b], 1)


class _Activations(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.gelu(x) + nn.functional.hardswish(x) - 2 * x.sigmoid() + x.tanh()


class _Gate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(CHANNELS, CHANNELS)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.linear(x.mean((2, 3))).sigmoid()[..., None, None]


class _Transpose(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x + x.transpose(2, 3)


class _LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(CHANNELS, 2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(2).transpose(1, 2)
        attended = self.attention(tokens, tokens, tokens)[0]
        return x + attended.transpose(1, 2).reshape(x.shape)


def operator_kinds() -> nn.Sequential:
    """The network, with the same weights each time. Its children are named for their kinds."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        kinds = OrderedDict[str, nn.Module](
            arithmetic=_Arithmetic(),
            max_pool_and_bilinear=nn.Sequential(
                nn.MaxPool2d(2), nn.Upsample(scale_factor=2, mode="bilinear")
            ),
            average_pool_and_nearest=nn.Sequential(nn.AvgPool2d(2), nn.Upsample(scale_factor=2)),
            transposed_convolution=nn.Sequential(
                nn.Conv2d(CHANNELS, CHANNELS, 2, 2), nn.ConvTranspose2d(CHANNELS, CHANNELS, 2, 2)
            ),
            convolution=nn.Sequential(nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1), nn.ReLU6()),
            depthwise=nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, groups=CHANNELS),
            layer_norm=_LayerNorm(CHANNELS),
            attention=_Attention(),
            transpose=_Transpose(),
            activations=_Activations(),
            mean_and_linear=_Gate(),
        )
    return nn.Sequential(kinds).eval()
