"""Networks that people often deploy, with seeded weights."""

import timm
import torch

from tests.weights import seed_weights

SHAPE = (1, 3, 224, 224)
TIMM = (
    *("mobilenetv2_100", "mobilenetv3_small_100", "efficientnet_lite0", "resnet18"),
    *("mobilevit_xxs", "deit_tiny_patch16_224"),
)
NAMES = (*TIMM, "segformer_b0")


class Logits(torch.nn.Module):
    """A model of `transformers` that returns a plain tensor, as the other converters need."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x).logits


def build(name):
    """BatchNorm gets real statistics: with made-up ones the input fades out of a deep network."""
    if name in TIMM:
        model = timm.create_model(name)
    else:
        import transformers

        config = transformers.SegformerConfig(num_labels=150)  # B0's sizes are its defaults
        model = Logits(transformers.SegformerForSemanticSegmentation(config))
    seed_weights(model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        model(torch.randn(4, *SHAPE[1:], generator=torch.Generator().manual_seed(1)))
    return model.eval()
