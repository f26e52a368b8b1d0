"""The options that several commands share, and the reading of their values."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from edgemeter.errors import UsageError


def option(
    flag: str, metavar: str | None, help: str, panel: str | None = None, **settings: Any
) -> Any:
    settings.setdefault("show_default", False)
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel, **settings)


def _export(flag: str, metavar: str, help: str) -> Any:
    return option(flag, metavar, help, "Export")


def _int8(flag: str, metavar: str | None, help: str, **settings: Any) -> Any:
    return option(flag, metavar, help, "int8", **settings)


def _bench(flag: str, metavar: str, help: str, **settings: Any) -> Any:
    return option(flag, metavar, help, "Measure", **settings)


Text = str | None
Texts = list[str] | None

Arch = Annotated[Text, _export("--arch", "ARCH", "A built-in name, or file.py:factory.")]
WeightsKey = Annotated[
    Text, _export("--weights-key", "KEY", "Which of a checkpoint's sets of weights, such as ema.")
]
AllowPickle = Annotated[
    bool, option("--allow-pickle", None, "Load a pickled whole model. Runs its code.", "Export")
]
Pretrained = Annotated[
    bool, option("--pretrained", None, "Fetch METER's NYU weights for built-in names.", "Export")
]
InputShapes = Annotated[Texts, _export("--input-shape", "SHAPE", "As 1x3x192x256. Once per input.")]
Blocks = Annotated[Texts, _export("--blocks", "GLOB", "Modules to time, or none. Repeatable.")]
Target = Annotated[
    Text, _export("--target", "NAME", "The board to write for: host, coral or jetson-tx1.")
]
Formats = Annotated[
    Texts, _export("--format", "NAME,...", "The kinds of file to write: onnx, tflite, edgetpu.")
]
Precisions = Annotated[
    Texts, _export("--precision", "NAME,...", "fp32, fp16 (jetson-tx1) or int8.")
]
Calibration = Annotated[
    Path | None, _int8("--calibration", "DATA", "A data set, a folder of photos or an .npy file.")
]
Quick = Annotated[bool, _int8("--quick", None, "Skip fine-tuning.")]
MaxLoss = Annotated[
    Text, _int8("--max-loss", "SHARE", "The loss to accept, as 0.1 or 10% (the default).")
]
Seed = Annotated[
    int, _int8("--seed", "N", "The same seed gives the same files. Default: 0.", min=0)
]
EdgeTpuCompiler = Annotated[
    Text, _int8("--edgetpu-compiler", "CMD", "In place of edgetpu_compiler on PATH.")
]
Task = Annotated[
    Text, _export("--task", "NAME", "What the model does: depth, classification or segmentation.")
]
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
    Texts,
    _bench("--runtime", "NAME,...", "onnxruntime, tflite, edgetpu, tensorrt, or torch (local)."),
]
Data = Annotated[Path | None, _bench("--data", "DATA", "Labelled frames to score the model on.")]
MaxFrames = Annotated[int | None, _bench("--max-frames", "N", "Score the first N only.", min=1)]
DepthScale = Annotated[
    float | None, _bench("--depth-scale", "N", "The value of one metre in --data, such as 1000.")
]
Python = Annotated[Text, _bench("--python", "PATH", "The Python to use on the device.")]
RuntimeWheels = Annotated[
    Path | None, _bench("--runtime-wheels", "DIR", "Wheels of a runtime that a board lacks.")
]
SaveEngines = Annotated[Path | None, _bench("--save-engines", "DIR", "For TensorRT's engines.")]
SshConfig = Annotated[Path | None, _bench("--ssh-config", "FILE", "In place of ~/.ssh/config.")]
Inventory = Annotated[Path | None, _bench("--inventory", "FILE", "In place of ./devices.toml.")]
LockClocks = Annotated[
    bool, option("--lock-clocks", None, "Hold the highest clocks. Needs sudo.", "Measure")
]
Fresh = Annotated[bool, option("--fresh", None, "Redo what an earlier run finished.", "Measure")]

Baseline = Annotated[
    Text,
    option("--baseline", "MODEL", "The model or family to compare the others with.", "Report"),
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


def share(flag: str, text: str) -> float:
    found = re.fullmatch(r"\s*((?:\d+[.,]?\d*|[.,]\d+)(?:e-?\d+)?)\s*(%?)\s*", text.lower())
    value = float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else math.inf
    if value > 1:
        raise UsageError(f"{flag} {text} is not a share from 0 to 1. Write it as 0.05 or 5%.")
    return value


def export_settings(
    *,
    arch: Text,
    weights_key: Text,
    allow_pickle: bool,
    pretrained: bool,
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
    calibration: Path | None,
    quick: bool,
    max_loss: Text,
    seed: int,
    edgetpu_compiler: Text,
) -> dict[str, Any]:
    """The export options as typed, turned into the arguments of `export_model`."""
    if edgetpu_compiler is not None:
        from edgemeter.export.edgetpu.compiler import find_compiler

        find_compiler(edgetpu_compiler)  # a slip should not wait for minutes of quantizing
    return {
        "arch": arch,
        "weights_key": weights_key,
        "allow_pickle": allow_pickle,
        "pretrained": pretrained,
        "input_shapes": [shape(text) for text in input_shapes or ()],
        "blocks": blocks or (),
        "formats": names(formats),
        "precisions": names(precisions),
        "task": name(task),
        "output_unit": name(output_unit),
        "mean": channels("--mean", mean),
        "std": channels("--std", std),
        "crop": name(crop),
        "interpolation": name(interpolation),
        "classes": classes,
        "calibration": calibration,
        "quick": quick,
        "seed": seed,
        "edgetpu_compiler": edgetpu_compiler,
        **({} if max_loss is None else {"max_loss": share("--max-loss", max_loss)}),
    }
