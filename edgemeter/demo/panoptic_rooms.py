"""Writes the demo's rooms with panoptic labels, in COCO's layout.

Run as `python -m edgemeter.demo.panoptic_rooms FOLDER [TRAINING_ROOMS [UNSEEN_ROOMS]]`.
"""

import json
import sys
from pathlib import Path

import numpy as np

from edgemeter.demo.rendering import render_with_surfaces, room_in, write_png
from edgemeter.demo.rooms import FURNITURE
from edgemeter.files import write_whole

STUFF = ("wall", "floor", "ceiling")
_STUFF_OF_SURFACE = (0, 0, 1, 2, 0, 0)


def write_panoptic_rooms(folder: Path, training: int = 4000, unseen: int = 300) -> None:
    """Render rooms into train/ and test/, with their labels in annotations/."""
    categories = [
        {"id": number, "name": name, "isthing": int(name in FURNITURE)}
        for number, name in enumerate([*FURNITURE, *STUFF], 1)
    ]
    for split, count in (("train", training), ("test", unseen)):
        labels, images, annotations = folder / "annotations" / f"panoptic_{split}", [], []
        for index in range(count):
            room, name = room_in(split, index), f"{index:05}.png"
            photo, _, surfaces = render_with_surfaces(room)
            pieces = len(_STUFF_OF_SURFACE)
            ids = 1 + np.where(
                surfaces < pieces, np.take(_STUFF_OF_SURFACE, surfaces, mode="clip"), surfaces
            )
            kinds = {1 + at: len(FURNITURE) + at for at in range(len(STUFF))}
            kinds |= {1 + pieces + box.piece: box.kind for box in room.furniture}
            write_png(folder / split / name, photo)
            write_png(labels / name, np.stack([ids, ids * 0, ids * 0], 2).astype(np.uint8))
            segments = [{"id": x, "category_id": kinds[x] + 1} for x in np.unique(ids).tolist()]
            images.append({"id": index, "file_name": name})
            annotations.append({"image_id": index, "file_name": name, "segments_info": segments})
        content = {"images": images, "annotations": annotations, "categories": categories}
        write_whole(labels.with_suffix(".json"), json.dumps(content).encode())


if __name__ == "__main__":
    write_panoptic_rooms(Path(sys.argv[1]), *map(int, sys.argv[2:]))
