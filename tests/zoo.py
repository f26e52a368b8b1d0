"""Other people's architectures, built small from `transformers` configs, with seeded weights."""

import torch
import transformers as hf

from tests.weights import seed_weights

INPUT_SHAPE = (1, 3, 64, 64)
_VIT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "image_size": 64}
_PYRAMID = {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 16, 24, 32]}
_TWO_IN_A_ROW = {"depths": [2, 1, 1, 1]}  # residual sums, which must not pass for a transformer
_HEADS = {"num_attention_heads": [1, 2, 3, 4]}


def _classifier(config):
    config.num_labels = 10
    return hf.AutoModelForImageClassification.from_config(config)


def _depth_anything():
    backbone = hf.Dinov2Config(
        **_VIT | {"num_hidden_layers": 4, "image_size": 48},  # so that positions are interpolated
        patch_size=8,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = hf.DepthAnythingConfig(
        backbone_config=backbone,
        patch_size=8,
        reassemble_hidden_size=32,
        neck_hidden_sizes=[8, 16, 24, 32],
        fusion_hidden_size=16,
        head_hidden_size=8,
    )
    return hf.DepthAnythingForDepthEstimation(config)


ZOO = {
    "ConvNeXt": lambda: _classifier(hf.ConvNextConfig(**_PYRAMID | _TWO_IN_A_ROW)),
    "Depth Anything": _depth_anything,
    "EfficientNet": lambda: _classifier(
        hf.EfficientNetConfig(width_coefficient=0.25, depth_coefficient=0.2, hidden_dim=320)
    ),
    "LeViT": lambda: hf.LevitForImageClassification(
        hf.LevitConfig(
            image_size=64, hidden_sizes=[32, 48, 64], num_attention_heads=[2, 3, 4], depths=[1] * 3
        )
    ),
    "MobileNetV2": lambda: _classifier(hf.MobileNetV2Config(depth_multiplier=0.25)),
    "MobileViT": lambda: _classifier(
        hf.MobileViTConfig(hidden_sizes=[16, 24, 32], neck_hidden_sizes=[8, 8, 16, 16, 24, 24, 32])
    ),
    "MobileViTv2": lambda: _classifier(
        hf.MobileViTV2Config(width_multiplier=0.25, n_attn_blocks=[1, 1, 1])
    ),
    "PoolFormer": lambda: _classifier(hf.PoolFormerConfig(**_PYRAMID)),
    "PVTv2": lambda: _classifier(hf.PvtV2Config(**_PYRAMID, **_HEADS, image_size=64)),
    "ResNet": lambda: _classifier(
        hf.ResNetConfig(**_PYRAMID | {"depths": [3, 1, 1, 1]}, embedding_size=8)
    ),
    "SegFormer": lambda: hf.SegformerForSemanticSegmentation(
        hf.SegformerConfig(**_PYRAMID, **_HEADS, decoder_hidden_size=16, num_labels=5)
    ),
    "SwiftFormer": lambda: _classifier(
        hf.SwiftFormerConfig(depths=[2, 1, 1, 1], embed_dims=[8, 16, 24, 32])
    ),
    "ViT": lambda: _classifier(hf.ViTConfig(**_VIT, intermediate_size=64)),
}


def build(name):
    """BatchNorm gets real statistics: with made-up ones the input fades out of a deep network."""
    model = seed_weights(ZOO[name]())
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        model(torch.randn(16, *INPUT_SHAPE[1:], generator=torch.Generator().manual_seed(1)))
    return model.eval()
