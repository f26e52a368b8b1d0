"""What a model's input and output mean. A bundle's manifest keeps this."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from edgemeter.schemas.record import Record

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class TaskSpec(Record):
    """A model's task, with the preprocessing of its input and the meaning of its output."""

    name: str
    # Applied to RGB in 0..1, after resizing to the model's input.
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_STD
    # The share of the photo's short side that the input shows. None stretches the whole photo.
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
    output_unit: Literal["m", "cm", "mm"] | None = None
    classes: list[str] | None = None  # the class folder of each output

    def describe(self) -> str:
        """The task and its preprocessing in words, for notes and reports."""
        mean, std = (", ".join(f"{value:g}" for value in each) for each in (self.mean, self.std))
        unit = f" in {self.output_unit}" if self.output_unit else ""
        text = f"{self.name}{unit}, from RGB in 0..1 normalised by mean {mean} and std {std}"
        if self.crop:
            return f"{text}, after a {self.interpolation} resize and a centre crop of {self.crop:g}"
        if not self.output_unit or self.interpolation != "bilinear":
            return f"{text}, after a {self.interpolation} resize of the whole photo"
        return text
