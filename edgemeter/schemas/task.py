"""What a model's input and output mean. A bundle's manifest keeps this."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from edgemeter.schemas.record import Record

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


NO_TASK = "none"  # the name in a spec that has only preprocessing


class AnchorLevel(Record):
    """A detector's anchors on one feature map, in the input's pixels."""

    rows: int
    columns: int
    step: tuple[float, float]  # from one cell to the next, across and down
    first_cell: list[tuple[float, float, float, float]]  # left, top, right and bottom


class TaskSpec(Record):
    """A model's task, with the preprocessing of its input and the meaning of its output."""

    name: str
    # Applied after resizing, to channels in `colour_order` that go from 0 to `pixel_range`.
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = IMAGENET_STD
    # The share of the photo's short side that the input shows. None stretches the whole photo.
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    crop_rounds_down: bool = False  # its start, as in transformers; torchvision rounds to even
    interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
    output_unit: Literal["m", "cm", "mm"] | None = None
    classes: list[str] | None = None  # the class folder, or name, of each output
    labels: list[str] | None = None  # each output's name for people, where that is another
    uint8_input: bool = False  # then the file takes RGB bytes, and does the rest itself
    colour_order: Literal["rgb", "bgr"] = "rgb"
    pixel_range: Literal[1, 255] = 1
    # Where a photo that keeps its proportions lies. None stretches or crops it.
    letterbox: Literal["centre", "corner"] | None = None
    padding: tuple[float, float, float] = (114, 114, 114)  # around it, as RGB in 0..255

    # Detection and panoptic segmentation.
    head: str | None = None  # the kind of outputs: a built-in name, or file.py:decode
    input_size: tuple[int, int] | None = None  # height and width
    class_count: int | None = None  # how many the head scores; for panoptic, how many things
    anchors: list[AnchorLevel] = Field(default_factory=list)
    min_score: float = 0.001
    max_iou: float = 0.65  # in NMS

    def describe(self) -> str:
        """The task and its preprocessing in words, for notes and reports."""
        mean, std = (", ".join(f"{value:g}" for value in each) for each in (self.mean, self.std))
        unit = f" in {self.output_unit}" if self.output_unit else ""
        head = f" with a {self.head} head" if self.head else ""
        what = "an input" if self.name == NO_TASK else f"{self.name}{unit}{head},"
        text = f"{what} from {self.colour_order.upper()} in 0..{self.pixel_range}"
        if any(self.mean) or self.std != (1, 1, 1):
            text += f" normalised by mean {mean} and std {std}"
        if self.letterbox:
            where = "in the centre" if self.letterbox == "centre" else "at the top left"
            return f"{text}, letterboxed {where}"
        if self.crop:
            return f"{text}, after a {self.interpolation} resize and a centre crop of {self.crop:g}"
        if not self.output_unit or self.interpolation != "bilinear":
            return f"{text}, after a {self.interpolation} resize of the whole photo"
        return text
