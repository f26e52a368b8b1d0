"""What a model's input and output mean. A bundle's manifest keeps this."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, ValidationError

from edgemeter.errors import UsageError
from edgemeter.records import Record

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
IMAGENET_CROP = 0.875


class TaskSpec(Record):
    name: Literal["depth", "classification", "segmentation"]
    # Applied to RGB in 0..1, after resizing to the model's input.
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_STD
    # The share of the photo's short side that the input shows. None stretches the whole photo.
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
    output_unit: Literal["m", "cm", "mm"] | None = None
    classes: list[str] | None = None  # the class folder of each output

    def describe(self) -> str:
        mean, std = (", ".join(f"{value:g}" for value in each) for each in (self.mean, self.std))
        unit = f" in {self.output_unit}" if self.output_unit else ""
        text = f"{self.name}{unit}, from RGB in 0..1 normalised by mean {mean} and std {std}"
        if self.crop:
            return f"{text}, after a {self.interpolation} resize and a centre crop of {self.crop:g}"
        if (self.name, self.interpolation) != ("depth", "bilinear"):
            return f"{text}, after a {self.interpolation} resize of the whole photo"
        return text


def settle_task(assumed: TaskSpec | None, **options: Any) -> TaskSpec | None:
    """The model's own task, if it has one, overridden by those options that are not None."""
    given = {key: value for key, value in options.items() if value is not None}
    if assumed is None and "name" not in given:
        if given:
            raise UsageError("Preprocessing options need a task. Name it with --task.")
        return None
    if assumed is not None and given.get("name", assumed.name) == assumed.name:
        given = assumed.model_dump() | given
    if given["name"] == "classification":
        given.setdefault("crop", IMAGENET_CROP)
    if str(given.get("crop")).lower() == "none":
        given["crop"] = None
    try:
        spec = TaskSpec.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("name", "task").replace("_", "-")
        raise UsageError(f"--{option} is wrong: {first['msg']}.") from error
    if spec.name == "depth" and spec.output_unit is None:
        raise UsageError("The unit of the model's depth is unknown. Add --output-unit m, cm or mm.")
    if spec.name != "classification" and spec.crop:
        raise UsageError(f"{spec.name.title()} is scored on the whole photo. Leave out --crop.")
    if spec.name != "depth" and spec.output_unit:
        raise UsageError(f"--output-unit is for depth, not for {spec.name}. Leave it out.")
    return spec
