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
