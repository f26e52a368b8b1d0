"""What a model's input and output mean. A bundle's manifest keeps this."""

from typing import Literal

from edgemeter.records import Record

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class TaskSpec(Record):
    name: Literal["depth"]
    # Applied to RGB in 0..1, after resizing to the model's input.
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[float, float, float] = IMAGENET_STD
    output_unit: Literal["m", "cm", "mm"] | None = None

    def describe(self) -> str:
        mean, std = (", ".join(f"{value:g}" for value in each) for each in (self.mean, self.std))
        unit = f" in {self.output_unit}" if self.output_unit else ""
        return f"{self.name}{unit}, from RGB in 0..1 normalised by mean {mean} and std {std}"
