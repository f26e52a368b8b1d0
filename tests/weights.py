"""Seeded weights that keep every layer's output alive, so that a parity test can fail."""

import zlib

import numpy as np
import torch


def seeded_tensor(key, shape):
    z = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(tuple(shape))
    if key.endswith("running_var"):
        value = 1 + 0.1 * np.abs(z)
    elif len(shape) >= 2:
        value = z / np.sqrt(np.prod(shape[1:]))
    elif key.endswith("weight"):
        value = 1 + 0.1 * z
    else:
        value = 0.1 * z
    return torch.tensor(value, dtype=torch.float32)


def seed_weights(module, rename=str):
    state = module.state_dict()
    seeded = {
        key: seeded_tensor(rename(key), tensor.shape)
        for key, tensor in state.items()
        if tensor.is_floating_point()
    }
    module.load_state_dict(state | seeded)
    return module.eval()


def seeded_builtin(architecture):
    return seed_weights(architecture.build(), architecture.released_key)
