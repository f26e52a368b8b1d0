"""The options that several commands share, and the reading of their values."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from edgemeter.errors import UsageError


def _option(flag: str, metavar: str, help: str, panel: str, **settings: Any) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **settings
    )


def _export(flag: str, metavar: str, help: str) -> Any:
    return _option(flag, metavar, help, "Export")


def _bench(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return _option(flag, metavar, help, "Measure", **settings)


Text = str | None
Texts = list[str] | None

Arch = Annotated[Text, _export("--arch", "ARCH", "A built-in name, or file.py:factory.")]
InputShapes = Annotated[Texts, _export("--input-shape", "SHAPE", "As 1x3x192x256. Once per input.")]
Blocks = Annotated[Texts, _export("--blocks", "GLOB", "Modules to time, or none. Repeatable.")]
Target = Annotated[
    Text, _export("--target", "NAME", "The board to write for: host, coral or jetson-tx1.")
]
Formats = Annotated[
    Texts, _export("--format", "NAME,...", "The kinds of file to write: onnx, tflite.")
]
Precisions = Annotated[Texts, _export("--precision", "NAME,...", "The precisions to write: fp32.")]
Task = Annotated[Text, _export("--task", "NAME", "What the model does: depth or classification.")]
OutputUnit = Annotated[Text, _export("--output-unit", "m|cm|mm", "The unit of predicted depth.")]
Mean = Annotated[Text, _export("--mean", "R,G,B", "Subtracted from 0..1 RGB. Default: ImageNet's.")]
Std = Annotated[Text, _export("--std", "R,G,B", "Divides RGB after that. Default: ImageNet's.")]
Crop = Annotated[
    Text, _export("--crop", "SHARE|none", "The centre crop for classification. Default: 0.875.")
]
Interpolation = Annotated[
    Text, _export("--interpolation", "NAME", "bilinear (default), bicubic or nearest.")
]
Classes = Annotated[Text, _export("--classes", "FILE", "Each output's class folder, one a line.")]

Devices = Annotated[
    Texts,
    _bench("--device", "DEVICE", "local (default), user@host:port or an SSH alias. Repeatable."),
]
Runtimes = Annotated[
    Texts, _bench("--runtime", "NAME,...", "onnxruntime, tflite, or torch (on local only).")
]
Data = Annotated[Path | None, _bench("--data", "FOLDER", "Labelled frames to score the model on.")]
MaxFrames = Annotated[int | None, _bench("--max-frames", "N", "Score the first N only.", min=1)]
Python = Annotated[Text, _bench("--python", "PATH", "The Python to use on the device.")]
SshConfig = Annotated[Path | None, _bench("--ssh-config", "FILE", "In place of ~/.ssh/config.")]

Baseline = Annotated[
    Text,
    _option("--baseline", "MODEL", "The model or family to compare the others with.", "Report"),
]


def names(values: Sequence[str] | None) -> list[str] | None:
    """`--runtime a,b` and `--runtime a --runtime B` are the same."""
    words = re.findall(r"[^,;\s]+", ",".join(values or ()).lower())
    return list(dict.fromkeys(words)) or None


def name(value: str | None) -> str | None:
    return value.strip().lower() if value else None


def shape(text: str) -> tuple[int, ...]:
    lengths = re.split(r"\s*[xX×,]\s*|\s+", text.strip("()[] "))
    if not all(length.isdecimal() and int(length) > 0 for length in lengths):
        raise UsageError(f"--input-shape {text} is not a shape. Write it as 1x3x192x256.")
    return tuple(map(int, lengths))


def channels(flag: str, text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    wrong = UsageError(f"{flag} {text} is not one number or three. Write it as 0.5,0.5,0.5.")
    try:
        values = [float(word) for word in re.split(r"[,;\s]+", text.strip("()[] "))]
        red, green, blue = values * 3 if len(values) == 1 else values
    except ValueError as error:
        raise wrong from error
    if not all(map(math.isfinite, values)):
        raise wrong
    return red, green, blue


def export_settings(
    *,
    arch: Text,
    input_shapes: Texts,
    blocks: Texts,
    formats: Texts,
    precisions: Texts,
    task: Text,
    output_unit: Text,
    mean: Text,
    std: Text,
    crop: Text,
    interpolation: Text,
    classes: Text,
) -> dict[str, Any]:
    """The export options as typed, turned into the arguments of `export_model`."""
    return {
        "arch": arch,
        "input_shapes": [shape(text) for text in input_shapes or ()],
        "blocks": blocks or (),
        "formats": names(formats),
        "precisions": names(precisions) or ("fp32",),
        "task": name(task),
        "output_unit": name(output_unit),
        "mean": channels("--mean", mean),
        "std": channels("--std", std),
        "crop": name(crop),
        "interpolation": name(interpolation),
        "classes": classes,
    }
