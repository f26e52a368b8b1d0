"""LVT's output heads, which turn its four (B, C, H, W) feature maps into logits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgemeter.models.asb.config import LvtConfig
from edgemeter.models.asb.parts import Attention, Block, Mlp

CLASS_HEADS = 8
TOKEN_VOTE = 0.5
DECODER_WIDTH = 256


class PlainHead(nn.Module):
    """A linear classifier on the mean of the last map's tokens."""

    def __init__(self, config: LvtConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.stages[-1].width)
        self.classifier = nn.Linear(config.stages[-1].width, config.classes)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.classifier(self.norm(maps[-1].flatten(2).mT).mean(1))


class ClassAttentionHead(nn.Module):
    """A classifier whose class token attends to the last map, whose own tokens vote too."""

    def __init__(self, config: LvtConfig) -> None:
        super().__init__()
        width = config.stages[-1].width
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.blocks = nn.ModuleList(
            Block(Attention(width, CLASS_HEADS, config.head_width), Mlp(width, 4), 1e-5, True)
            for _ in range(2)
        )
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, config.classes)
        self.token_classifier = nn.Linear(width, config.classes)

    def forward(self, maps: list[Tensor]) -> Tensor:
        tokens = maps[-1].flatten(2).mT
        summary = self.class_token.expand(len(tokens), 1, -1)
        for block in self.blocks:
            summary, _ = block(torch.cat([summary, tokens], dim=1))
        votes = self.token_classifier(self.norm(tokens)).amax(1)
        return self.classifier(self.norm(summary[:, 0])) + TOKEN_VOTE * votes


class SegFormerHead(nn.Module):
    """The all-MLP decoder: (B, classes, H/4, W/4) logits."""

    def __init__(self, config: LvtConfig) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(
            nn.Conv2d(stage.width, DECODER_WIDTH, 1) for stage in config.stages
        )
        self.fusion = nn.Conv2d(4 * DECODER_WIDTH, DECODER_WIDTH, 1, bias=False)
        self.norm = nn.BatchNorm2d(DECODER_WIDTH)
        self.dropout = nn.Dropout2d(0.1)
        self.classifier = nn.Conv2d(DECODER_WIDTH, config.classes, 1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        finest, *coarser = (layer(x) for layer, x in zip(self.embeddings, maps, strict=True))
        resized = [functional.interpolate(x, finest.shape[2:], mode="bilinear") for x in coarser]
        fused = self.norm(self.fusion(torch.cat([finest, *resized], dim=1))).relu()
        return self.classifier(self.dropout(fused))


HEADS = {"class-attention": ClassAttentionHead, "plain": PlainHead, "segformer": SegFormerHead}
