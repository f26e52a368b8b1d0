"""Your own model: a function that returns the module, and an example of its input.

pip install transformers
edgemeter export examples/resnet50.py:make --target coral -o out/resnet50
"""

import torch
from transformers import AutoModelForImageClassification


def make():
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, torch.randn(1, 3, 224, 224)
