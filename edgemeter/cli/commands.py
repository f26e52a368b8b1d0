"""The commands. Each imports its work late, so that `--help` is quick and needs no torch."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

import edgemeter
from edgemeter.cli import options
from edgemeter.cli.compare import compare
from edgemeter.cli.display import file_line, shown_progress
from edgemeter.cli.doctor import doctor
from edgemeter.cli.search import search
from edgemeter.cli.train import train

MODEL_HELP = "A checkpoint, file.py:factory, a .pt2 or .onnx file, or a built-in name."

app = typer.Typer(
    help="Take a PyTorch model to a small board and come back with a table.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def run(
    models: Annotated[list[str], typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For bundles, results and report.")
    ],
    arch: options.Arch = None,
    weights_key: options.WeightsKey = None,
    allow_pickle: options.AllowPickle = False,
    pretrained: options.Pretrained = False,
    input_shapes: options.InputShapes = None,
    blocks: options.Blocks = None,
    target: options.Target = None,
    formats: options.Formats = None,
    precisions: options.Precisions = None,
    task: options.Task = None,
    output_unit: options.OutputUnit = None,
    mean: options.Mean = None,
    std: options.Std = None,
    crop: options.Crop = None,
    interpolation: options.Interpolation = None,
    classes: options.Classes = None,
    calibration: options.Calibration = None,
    quick: options.Quick = False,
    max_loss: options.MaxLoss = None,
    seed: options.Seed = 0,
    edgetpu_compiler: options.EdgeTpuCompiler = None,
    devices: options.Devices = None,
    runtimes: options.Runtimes = None,
    data: options.Data = None,
    max_frames: options.MaxFrames = None,
    depth_scale: options.DepthScale = None,
    python: options.Python = None,
    ssh_config: options.SshConfig = None,
    inventory: options.Inventory = None,
    lock_clocks: options.LockClocks = False,
    fresh: options.Fresh = False,
    runtime_wheels: options.RuntimeWheels = None,
    save_engines: options.SaveEngines = None,
    baseline: options.Baseline = None,
) -> None:
    """Export models, measure them on each device, and write DIR/report.md."""
    settings = options.export_settings(
        arch=arch,
        weights_key=weights_key,
        allow_pickle=allow_pickle,
        pretrained=pretrained,
        input_shapes=input_shapes,
        blocks=blocks,
        formats=formats,
        precisions=precisions,
        task=task,
        output_unit=output_unit,
        mean=mean,
        std=std,
        crop=crop,
        interpolation=interpolation,
        classes=classes,
        calibration=calibration,
        quick=quick,
        max_loss=max_loss,
        seed=seed,
        edgetpu_compiler=edgetpu_compiler,
    )
    with shown_progress() as progress:
        markdown = edgemeter.run(
            models,
            output,
            target=options.name(target),
            devices=devices or ("local",),
            runtimes=options.names(runtimes),
            data=data,
            max_frames=max_frames,
            depth_scale=depth_scale,
            python=python,
            ssh_config=ssh_config,
            inventory=inventory,
            lock_clocks=lock_clocks,
            fresh=fresh,
            runtime_wheels=runtime_wheels,
            save_engines=save_engines,
            baseline=baseline,
            command=_command_line(),
            progress=progress,
            **settings,
        )
    typer.echo(_opening(markdown), nl=False)


@app.command()
def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="BUNDLE", help="The folder to write.")
    ],
    arch: options.Arch = None,
    weights_key: options.WeightsKey = None,
    allow_pickle: options.AllowPickle = False,
    pretrained: options.Pretrained = False,
    input_shapes: options.InputShapes = None,
    blocks: options.Blocks = None,
    target: options.Target = None,
    formats: options.Formats = None,
    precisions: options.Precisions = None,
    task: options.Task = None,
    output_unit: options.OutputUnit = None,
    mean: options.Mean = None,
    std: options.Std = None,
    crop: options.Crop = None,
    interpolation: options.Interpolation = None,
    classes: options.Classes = None,
    calibration: options.Calibration = None,
    quick: options.Quick = False,
    max_loss: options.MaxLoss = None,
    seed: options.Seed = 0,
    edgetpu_compiler: options.EdgeTpuCompiler = None,
) -> None:
    """Write a model's files for one target, each checked against PyTorch."""
    settings = options.export_settings(
        arch=arch,
        weights_key=weights_key,
        allow_pickle=allow_pickle,
        pretrained=pretrained,
        input_shapes=input_shapes,
        blocks=blocks,
        formats=formats,
        precisions=precisions,
        task=task,
        output_unit=output_unit,
        mean=mean,
        std=std,
        crop=crop,
        interpolation=interpolation,
        classes=classes,
        calibration=calibration,
        quick=quick,
        max_loss=max_loss,
        seed=seed,
        edgetpu_compiler=edgetpu_compiler,
    )
    with shown_progress() as progress:
        bundle = edgemeter.export_model(
            model, output, target=options.name(target) or "host", progress=progress, **settings
        )
    for file in bundle.manifest.files:
        typer.echo(file_line(output, file, bundle.manifest.model.from_onnx))


@app.command(name="compile")
def compile_bundle(
    folder: Annotated[
        Path, typer.Argument(metavar="BUNDLE", help="Exported for coral, with int8 files.")
    ],
    edgetpu_compiler: options.EdgeTpuCompiler = None,
    timeout: Annotated[
        int, typer.Option("--timeout", metavar="SECONDS", min=1, max=86_400, help="For each file.")
    ] = 180,
) -> None:
    """Compile a bundle's int8 files for the Edge TPU."""
    from edgemeter.export.bundle import EDGE_TPU, Bundle
    from edgemeter.export.edgetpu.compiling import finish_for_edgetpu

    with shown_progress() as progress:
        bundle = finish_for_edgetpu(
            Bundle.open(folder),
            edgetpu_compiler,
            required=True,
            timeout_seconds=timeout,
            progress=progress,
        )
    for file in bundle.manifest.files:
        if file.format == EDGE_TPU:
            typer.echo(file_line(folder, file))


@app.command()
def bench(
    bundles: Annotated[
        list[Path],
        typer.Argument(metavar="BUNDLE_OR_FILE", help="Bundles, or .onnx and .tflite files."),
    ],
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="RESULTS", help="The folder to add results to."),
    ],
    input_shapes: Annotated[
        options.Texts,
        typer.Option(
            "--input-shape", metavar="SHAPE", help="For a file with dynamic inputs. Once per input."
        ),
    ] = None,
    devices: options.Devices = None,
    runtimes: options.Runtimes = None,
    data: options.Data = None,
    max_frames: options.MaxFrames = None,
    depth_scale: options.DepthScale = None,
    python: options.Python = None,
    ssh_config: options.SshConfig = None,
    inventory: options.Inventory = None,
    lock_clocks: options.LockClocks = False,
    fresh: options.Fresh = False,
    runtime_wheels: options.RuntimeWheels = None,
    save_engines: options.SaveEngines = None,
) -> None:
    """Time bundles or files on each device and, with --data, score them there."""
    with shown_progress() as progress:
        edgemeter.bench(
            bundles,
            output,
            input_shapes=[options.shape(text) for text in input_shapes or ()],
            devices=devices or ("local",),
            runtimes=options.names(runtimes),
            data=data,
            max_frames=max_frames,
            depth_scale=depth_scale,
            python=python,
            ssh_config=ssh_config,
            inventory=inventory,
            lock_clocks=lock_clocks,
            fresh=fresh,
            runtime_wheels=runtime_wheels,
            save_engines=save_engines,
            command=_command_line(),
            progress=progress,
        )
        progress.note(f"Done. For the tables: edgemeter report {shlex.quote(str(output))}")


@app.command()
def report(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULTS", help="Results folders or files.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A .md, .html, .csv, .json or .tex. Default: print.",
        ),
    ] = None,
    baseline: options.Baseline = None,
) -> None:
    """Turn stored results into tables."""
    text = edgemeter.report(results, output, baseline=baseline)
    if output is None:
        typer.echo(text, nl=False)


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any .onnx or .tflite file.")],
    target: Annotated[
        str, typer.Option("--target", metavar="NAME", help="host, coral or jetson-tx1.")
    ],
) -> None:
    """Tell whether a file will load on a board, and list what will not."""
    from edgemeter.export.foreign import open_foreign
    from edgemeter.export.problems import grouped
    from edgemeter.export.targets import target_named

    board = target_named(target.strip())
    foreign = open_foreign(file)
    problems = grouped(foreign.problems(board))
    where = f"{board.name} ({foreign.runtime(board)})"
    typer.echo(f"{file} will not work on {where}:" if problems else f"{file} will load on {where}.")
    for problem in problems:
        typer.echo(f"- {problem}")
    for note in foreign.notes():
        typer.echo(f"Note: {note}")
    if foreign.FORMAT not in board.formats:
        typer.echo(f"Note: {board.name} does not come with {foreign.runtime(board)}.")
    if board.tflite.edge_tpu and (mapping := foreign.edge_tpu_estimate()):
        typer.echo(f"On the Edge TPU, once compiled. {mapping.summary()}")
        for line in mapping.details():
            typer.echo(f"- {line}")
    raise typer.Exit(1 if problems else 0)


app.command()(doctor)


@app.command()
def demo(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For bundles, results and report.")
    ] = Path("out/demo"),
) -> None:
    """Time and score the three XXS models on synthetic rooms. Needs no board, data or network."""
    from edgemeter.demo.running import run_demo

    with shown_progress() as progress:
        markdown, caveat = run_demo(output, _command_line(), progress)
    typer.echo(f"{_opening(markdown)}\n{caveat}")


@app.command()
def models() -> None:
    """List the built-in architectures."""
    from edgemeter.models.registry import ARCHITECTURES, count_parameters

    table = Table("Name", "Task", "Input", Column("Parameters", justify="right"), box=None)
    for each in ARCHITECTURES.values():
        parameters = count_parameters(each.config)
        shape = "x".join(map(str, each.input_shape))
        table.add_row(each.name, each.task.name, shape, f"{parameters:,}")
    Console().print(table)


def _opening(markdown: str) -> str:
    from edgemeter.reports.markdown import opening

    return opening(markdown)


def _command_line() -> str:
    return shlex.join(["edgemeter", *sys.argv[1:]])


app.command()(compare)
app.command()(train)
app.command()(search)
