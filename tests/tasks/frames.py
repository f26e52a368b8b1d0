import gzip

import numpy as np
from PIL import Image


def write_pairs(folder, count):
    """Seeded noise photos. Frame i is i + 1 metres away everywhere."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for index in range(count):
        photo = random.integers(0, 256, (48, 64, 3), dtype=np.uint8)
        Image.fromarray(photo).save(folder / f"{index:05}_colors.jpg")
        depth_mm = np.full((24, 32), 1000 * (index + 1), dtype=np.uint16)
        Image.fromarray(depth_mm).save(folder / f"{index:05}_depth.png")
    return folder


def write_idx(folder, prefix, count, packed=True):
    """28x28 noise in three classes, each with its own brightness."""
    folder.mkdir(parents=True, exist_ok=True)
    labels = np.arange(count, dtype=np.uint8) % 3
    noise = np.random.default_rng(count).normal(0, 60, (count, 1, 1)) * np.ones((28, 28))
    images = (40 + 80 * labels[:, None, None] + noise).clip(0, 255).astype(np.uint8)
    for kind, array in (("images", images), ("labels", labels)):
        content = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.tobytes()
        name = f"{prefix}-{kind}-idx{array.ndim}-ubyte{'.gz' * packed}"
        (folder / name).write_bytes(gzip.compress(content) if packed else content)
    return folder
