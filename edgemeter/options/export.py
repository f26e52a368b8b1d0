"""The options of loading a model and exporting it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgemeter.options import parsing
from edgemeter.options.fields import Options, option
from edgemeter.schemas.enums import Format


@dataclass(frozen=True)
class LoadOptions(Options):
    """How to get a network from a checkpoint or a name."""

    PANEL = "Model"

    arch: str | None = option(None, "--arch", "ARCH", "A built-in name, or file.py:factory.")
    weights_key: str | None = option(
        None, "--weights-key", "KEY", "Which of a checkpoint's sets of weights, such as ema."
    )
    allow_pickle: bool = option(
        False, "--allow-pickle", None, "Load a pickled whole model. Runs its code."
    )
    pretrained: bool = option(
        False, "--pretrained", None, "Fetch METER's NYU weights for built-in names."
    )


@dataclass(frozen=True)
class TaskOptions(Options):
    """What the model's input and output mean. None keeps what the model itself says."""

    PANEL = "Task"

    task: str | None = option(
        None, "--task", "NAME", "What the model does: {tasks}.", parse=parsing.name
    )
    output_unit: str | None = option(
        None, "--output-unit", "m|cm|mm", "The unit of predicted depth.", parse=parsing.name
    )
    mean: Sequence[float] | None = option(
        None,
        "--mean",
        "R,G,B",
        "Subtracted from 0..1 RGB. Default: ImageNet's.",
        parse=parsing.channels,
    )
    std: Sequence[float] | None = option(
        None,
        "--std",
        "R,G,B",
        "Divides RGB after that. Default: ImageNet's.",
        parse=parsing.channels,
    )


@dataclass(frozen=True)
class ResizeOptions(Options):
    """How a photo is brought to the size of the model's input."""

    PANEL = "Task"

    crop: float | str | None = option(
        None,
        "--crop",
        "SHARE|none",
        "The centre crop for classification. Default: 0.875.",
        parse=parsing.name,
    )
    interpolation: str | None = option(
        None,
        "--interpolation",
        "NAME",
        "bilinear (default), bicubic or nearest.",
        parse=parsing.name,
    )


@dataclass(frozen=True)
class Int8Options(Options):
    """How to quantize."""

    PANEL = "int8"

    calibration: Path | None = option(
        None, "--calibration", "DATA", "A data set, a folder of photos or an .npy file."
    )
    quick: bool = option(False, "--quick", None, "Skip fine-tuning.")
    max_loss: float = option(
        0.1,
        "--max-loss",
        "SHARE",
        "The loss to accept, as 0.1 or 10% (the default).",
        parse=parsing.share,
    )
    seed: int = option(0, "--seed", "N", "The same seed gives the same files.", min=0)


@dataclass(frozen=True)
class CompileOptions(Options):
    """How to run the vendors' compilers."""

    PANEL = "int8"

    edgetpu_compiler: str | None = option(
        None, "--edgetpu-compiler", "CMD", "In place of edgetpu_compiler on PATH."
    )


@dataclass(frozen=True)
class ExportOptions(Options):
    """All that decides a bundle, beside its model."""

    PANEL = "Export"

    example_inputs: Any = None
    name: str | None = None
    input_shapes: Sequence[tuple[int, ...]] = option(
        (),
        "--input-shape",
        "SHAPE",
        "As 1x3x192x256. Once per input.",
        parse=parsing.shapes,
        repeatable=True,
    )
    blocks: Sequence[str] = option(
        (), "--blocks", "GLOB", "Modules to time, or none. Repeatable.", repeatable=True
    )
    target: str | None = option(
        None, "--target", "NAME", "What to write for: {targets}.", parse=parsing.name
    )
    formats: Sequence[str] | None = option(
        None,
        "--format",
        "NAME,...",
        f"The kinds of file to write: {', '.join(Format)}.",
        parse=parsing.names,
        repeatable=True,
    )
    precisions: Sequence[str] | None = option(
        None,
        "--precision",
        "NAME,...",
        "fp32, fp16 (for a GPU) or int8.",
        parse=parsing.names,
        repeatable=True,
    )
    classes: Path | None = option(
        None, "--classes", "FILE", "Each output's class folder, one a line."
    )
    meaning: TaskOptions = TaskOptions()
    resize: ResizeOptions = ResizeOptions()
    int8: Int8Options = Int8Options()
    compile: CompileOptions = CompileOptions()

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("formats", "precisions"):
            if given := getattr(self, key):
                object.__setattr__(self, key, [*dict.fromkeys(each.lower() for each in given)])
