"""`edgemeter train`."""

import re
from pathlib import Path
from typing import Annotated

import typer

import edgemeter
from edgemeter.cli import options
from edgemeter.cli.display import is_first_process, shown_progress
from edgemeter.cli.options import option

Epochs = Annotated[int | None, option("--epochs", "N", "Default: the recipe's.", min=1)]
BatchSize = Annotated[
    int | None, option("--batch-size", "N", "Over all processes. Default: the recipe's.", min=1)
]
LearningRate = Annotated[
    float | None, option("--learning-rate", "RATE", "Default: the recipe's.", min=1e-12, max=10)
]
Seed = Annotated[int, option("--seed", "N", "The same seed gives the same run.", min=0, max=2**32)]
Fresh = Annotated[bool, option("--fresh", None, "Start again, in place of resuming.")]


def train(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A built-in name, checkpoint or file.py:factory.")
    ],
    data: Annotated[Path, option("--data", "DATA", "Labelled frames, or photos to distil on.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For checkpoints and curves.")
    ],
    init: Annotated[
        Path | None, option("--init", "CHECKPOINT", "Start from each of its tensors that fits.")
    ] = None,
    teacher: Annotated[
        options.Text, option("--teacher", "CHECKPOINT", "Learn its outputs, in place of labels.")
    ] = None,
    teacher_arch: Annotated[options.Text, option("--teacher-arch", "ARCH", "Its --arch.")] = None,
    prune: Annotated[
        options.Text,
        option("--prune", "RATIO", "Remove channels worth this share of the time, then distil."),
    ] = None,
    recipe: Annotated[options.Text, option("--recipe", "NAME", "Default: the model's.")] = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    freeze: Annotated[
        options.Texts, option("--freeze", "GLOB", "Modules to leave as they are. Repeatable.")
    ] = None,
    freeze_statistics: Annotated[
        bool, option("--freeze-statistics", None, "Keep BatchNorm's means and variances.")
    ] = False,
    validation: Annotated[
        str, option("--validation", "SHARE|DATA", "Held out of DATA (10%), or other frames.")
    ] = "0.1",
    seed: Seed = 0,
    fresh: Fresh = False,
    depth_scale: options.DepthScale = None,
    arch: options.Arch = None,
    input_shape: Annotated[
        options.Text, option("--input-shape", "SHAPE", "As 1x3x192x256.")
    ] = None,
    task: options.Task = None,
    output_unit: options.OutputUnit = None,
    mean: options.Mean = None,
    std: options.Std = None,
) -> None:
    """Train, distil or prune a model, and write DIR/best.safetensors. Run it again to resume."""
    is_share = re.fullmatch(r"[\d.,\s]+%?", validation) and not Path(validation).exists()
    with shown_progress() as progress:
        best = edgemeter.train(
            model,
            data,
            output,
            arch=arch,
            init=init,
            teacher=teacher,
            teacher_arch=teacher_arch,
            prune=None if prune is None else options.share("--prune", prune),
            recipe=options.name(recipe),
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            freeze=freeze or (),
            freeze_statistics=freeze_statistics,
            validation=options.share("--validation", validation) if is_share else validation,
            depth_scale=depth_scale,
            input_shape=options.shape(input_shape) if input_shape else None,
            task=options.name(task),
            output_unit=options.name(output_unit),
            mean=options.channels("--mean", mean),
            std=options.channels("--std", std),
            seed=seed,
            fresh=fresh,
            progress=progress,
        )
    if is_first_process():
        typer.echo(best)
