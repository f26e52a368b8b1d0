"""A tiny detection data set in both layouts, and a network that finds its bright squares."""

import json

import numpy as np
import torch
from PIL import Image
from torch import nn

CATEGORIES = {3: "red box", 17: "blue box"}  # ids with a gap
# Each photo's objects: category, left, top and side. They lie on the network's cells of 8 pixels.
OBJECTS = [[(3, 8, 8, 8), (17, 40, 16, 8)], [(17, 24, 0, 8)], [], [(3, 48, 24, 8)]]
SIZE, INPUT = (32, 64), (1, 3, 64, 64)


def photo_of(objects):
    photo = np.zeros((*SIZE, 3), np.uint8)
    for category, left, top, side in objects:
        photo[top : top + side, left : left + side, 0 if category == 3 else 2] = 255
    return photo


def write_coco(folder, split="val2017"):
    images, annotations = [], []
    (folder / split).mkdir(parents=True)
    for number, objects in enumerate(OBJECTS, 10):
        Image.fromarray(photo_of(objects)).save(folder / split / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "height": 32, "width": 64})
        annotations += [
            {"image_id": number, "category_id": kind, "bbox": [left, top, side, side], "iscrowd": 0}
            for kind, left, top, side in objects
        ]
    categories = [{"id": number, "name": name} for number, name in CATEGORIES.items()]
    file = folder / "annotations" / f"instances_{split}.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return file


def write_yolo(folder, line="{} {} {} {} {}\n"):
    for kind in ("images", "labels"):
        (folder / kind / "val").mkdir(parents=True)
    for number, objects in enumerate(OBJECTS, 10):
        Image.fromarray(photo_of(objects)).save(folder / f"images/val/{number}.png")
        rows = [
            line.format(
                int(kind == 17), (left + side / 2) / 64, (top + side / 2) / 32, side / 64, side / 32
            )
            for kind, left, top, side in objects
        ]
        if rows:
            (folder / f"labels/val/{number}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text(
        "path: /elsewhere\nval: images/val\nnames: [red box, blue box]\n"
    )
    return folder / "data.yaml"


class SquareFinder(nn.Module):
    """Has a YOLOv8's outputs, with its training outputs after them."""

    def __init__(self):
        super().__init__()
        self.classes = nn.Conv2d(3, 2, 8, 8)
        self.classes.weight.data = (
            torch.tensor([[1.0, -1, 0], [0, -1, 1]])[..., None, None].repeat(1, 1, 8, 8) / 6
        )
        self.classes.bias.data.fill_(-6)
        rows, columns = torch.meshgrid(*[torch.arange(4.0, 64, 8)] * 2, indexing="ij")
        boxes = torch.stack([columns, rows, rows * 0 + 8, rows * 0 + 8]).flatten(1)
        self.register_buffer("boxes", nn.functional.pad(boxes, (0, 20), value=1)[None])
        self.names = dict(enumerate(CATEGORIES.values()))

    def forward(self, photo):
        logits = self.classes(photo)
        scores = nn.functional.pad(logits.flatten(2).sigmoid(), (0, 20))  # the coarser strides
        return torch.cat([self.boxes, scores], 1), [logits]
