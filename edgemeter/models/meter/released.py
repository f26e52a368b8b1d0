"""The names that the authors' released checkpoints give to our tensors."""

import re

from edgemeter.models.meter.config import Mixer

# Each is applied in turn to our name.
_COMMON = [
    (r"(mv2\.\d)\.expand\.conv\.", r"\1.conv.0."),
    (r"(mv2\.\d)\.expand\.norm\.", r"\1.conv.1."),
    (r"(mv2\.\d)\.depthwise\.conv\.", r"\1.conv.3."),
    (r"(mv2\.\d)\.depthwise\.norm\.", r"\1.conv.4."),
    (r"(mv2\.\d)\.project\.conv\.", r"\1.conv.6."),
    (r"(mv2\.\d)\.project\.norm\.", r"\1.conv.7."),
    (r"\.(stem|local)\.", ".conv1."),
    (r"\.(head|to_tokens)\.", ".conv2."),
    (r"\.from_tokens\.", ".conv3."),
    (r"(mvit\.\d)\.fusion\.", r"\1.conv4."),
    (r"(conv\d)\.conv\.", r"\1.0."),
    (r"(conv\d)\.norm\.", r"\1.1."),
    (r"\.spatial\.", ".depthwise."),  # although it is a dense convolution
    (r"\.entry\.", ".conv2d_in."),
    (r"\.up\.0\.", ".ups_block_1."),
    (r"\.up\.1\.", ".ups_block_2."),
    (r"\.up\.2\.", ".ups_block_3."),
    (r"\.upsample\.", ".conv2d_transpose."),
    (r"\.fusion\.", ".end_up_layer.0."),
    (r"\.depth\.", ".conv2d_out."),
    (r"\.mixer_norm\.", ".layers.0.0.norm."),
    (r"\.mixer\.", ".layers.0.0.fn."),
    (r"\.mlp_norm\.", ".layers.0.1.norm."),
    (r"\.mlp\.", ".layers.0.1.fn."),
]
_LINEAR_MLP = [(r"fn\.expand", "fn.net.0"), (r"fn\.project\.", "fn.net.3.")]
_BY_MIXER = {
    "attention": [*_LINEAR_MLP, (r"fn\.qkv", "fn.to_qkv"), (r"fn\.projection", "fn.to_out.0")],
    "pooling": [(r"fn\.expand", "fn.c1"), (r"fn\.project", "fn.c2")],
    "pyramid": [
        *_LINEAR_MLP,
        (r"fn\.reduction_norm", "fn.norm"),
        (r"fn\.reduction", "fn.sr"),
        (r"fn\.projection", "fn.proj"),
    ],
}


def released_key(key: str, mixer: Mixer) -> str:
    """The released checkpoints' name for our state dict's `key`."""
    for pattern, replacement in _COMMON + _BY_MIXER[mixer]:
        key = re.sub(pattern, replacement, key)
    return key
