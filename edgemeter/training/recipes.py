"""How each kind of model is trained, as rows of data."""

from dataclasses import dataclass, replace
from typing import Literal

from edgemeter.errors import UsageError


@dataclass(frozen=True)
class Augmentations:
    """Each is the chance that a frame gets it, unless its comment says otherwise."""

    mirror: float = 0.5
    crop: float = 0.0
    least_area: float = 1.0  # of a crop, as a share of the photo
    most_stretch: float = 1.0  # of a crop's aspect ratio
    colour: float = 0.0  # gamma, brightness and each channel's gain, in 0.9 to 1.1
    redraw_channels: float = 0.0
    depth_shift: float = 0.0  # by up to 10 cm
    rand_augment: float = 0.0  # the magnitude, from 0 to 10, of two random operations
    erase: float = 0.0
    mixup: float = 0.0
    cutmix: float = 0.0


@dataclass(frozen=True)
class Recipe:
    task: str
    epochs: int
    batch_size: int
    learning_rate: float  # of AdamW
    weight_decay: float
    augmentations: Augmentations
    schedule: Literal["plateau", "cosine"] = "cosine"
    warm_up: float = 0.0  # a share of all steps
    patience: int = 15  # plateau: epochs without progress before the rate drops; twice that stops
    rate_follows_batch: bool = False
    decay_matrices_only: bool = True
    label_smoothing: float = 0.0
    drop_path: float = 0.0  # for the built-in transformers
    most_gradient_norm: float | None = None
    frozen_statistics: bool = False  # of BatchNorm
    hint_weight: float = 0.0  # of a teacher's inner features, against the task's loss

    def adjusted(self, epochs: int | None, batch_size: int | None, rate: float | None) -> "Recipe":
        batch_size = batch_size or self.batch_size
        scale = batch_size / self.batch_size if self.rate_follows_batch else 1
        return replace(
            self,
            epochs=epochs or self.epochs,
            batch_size=batch_size,
            learning_rate=rate or self.learning_rate * scale,
        )


_METER_VIEWS = Augmentations(
    crop=0.5, least_area=0.6, colour=0.5, redraw_channels=0.5, depth_shift=0.5
)
_PHOTO_VIEWS = Augmentations(crop=1, least_area=0.35, most_stretch=4 / 3, colour=0.5)
_DEIT_VIEWS = Augmentations(
    crop=1, least_area=0.08, most_stretch=4 / 3, rand_augment=9, erase=0.25, mixup=0.5, cutmix=0.5
)
_ASB = Recipe(
    "classification",
    300,
    1024,
    1e-3,
    0.05,
    _DEIT_VIEWS,
    warm_up=5 / 300,
    rate_follows_batch=True,
    label_smoothing=0.1,
    drop_path=0.1,
    hint_weight=1,
)

RECIPES = {
    "meter": Recipe(
        "depth",
        80,
        64,
        1e-3,
        0.01,
        _METER_VIEWS,
        "plateau",
        decay_matrices_only=False,
        hint_weight=50,
    ),
    "depth-short": Recipe(
        "depth",
        10,
        8,
        3e-3,
        0.01,
        Augmentations(colour=0.5),
        warm_up=0.05,
        most_gradient_norm=100,
        hint_weight=50,
    ),
    "depth-distil": Recipe(
        "depth",
        30,
        8,
        1e-3,
        0.0,
        Augmentations(
            crop=0.8,
            least_area=0.5,
            most_stretch=1.15,
            colour=0.5,
            redraw_channels=0.25,
            cutmix=0.1,
        ),
        warm_up=0.03,
        most_gradient_norm=1000,
        frozen_statistics=True,  # those of 8 frames are too far from the trained ones
        hint_weight=1000,
    ),
    "classification": Recipe(
        "classification",
        30,
        64,
        1e-3,
        0.05,
        _PHOTO_VIEWS,
        warm_up=0.05,
        label_smoothing=0.1,
        hint_weight=1,
    ),
    "asb-vit": _ASB,
    "asb-lvt": replace(_ASB, learning_rate=1.6e-3),
    "small-images": Recipe(
        "classification",
        10,
        128,
        4e-3,
        0.05,
        Augmentations(),
        warm_up=0.05,
        label_smoothing=0.1,
        most_gradient_norm=1,
        hint_weight=1,
    ),
    "segmentation": Recipe(
        "segmentation",
        125,
        16,
        1e-4,
        0.01,
        _PHOTO_VIEWS,
        warm_up=0.01,
        drop_path=0.1,
        hint_weight=1,
    ),
}


def choose_recipe(name: str | None, task: str, usual: str | None, distilling: bool) -> Recipe:
    """`usual` is the model's own recipe, if it has one."""
    fitting = {key: recipe for key, recipe in RECIPES.items() if recipe.task == task}
    if name is None:
        wishes = [f"{task}-distil" if distilling else None, usual, *fitting]
        name = next(each for each in wishes if each in fitting)
    if name not in fitting:
        raise UsageError(f"There is no recipe {name} for {task}. Choose from {', '.join(fitting)}.")
    return fitting[name]
