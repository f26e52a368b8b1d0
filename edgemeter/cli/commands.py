"""The commands. Each imports its work late, so that `--help` is quick and needs no torch."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic_core import to_json
from rich.console import Console
from rich.table import Column, Table
from typer import Argument, Option

import edgemeter
from edgemeter.backends.edgetpu.backend import EDGETPU
from edgemeter.boards.registry import target_named
from edgemeter.cli.display import file_line, is_first_process, shown_progress
from edgemeter.cli.doctor import doctor
from edgemeter.cli.flags import Command, Group, command_line, help_text, with_flags
from edgemeter.device_agents.heap import hold_heap_steady
from edgemeter.options.bench import (
    BenchOptions,
    CodeOptions,
    ExternalFileOptions,
    MeasureOptions,
    ProfileOptions,
    TimingOptions,
)
from edgemeter.options.export import CompileOptions, ExportOptions, LoadOptions
from edgemeter.options.report import CompareOptions, FilterOptions, ReportOptions
from edgemeter.options.run import RunOptions
from edgemeter.options.shrinking import ShrinkOptions
from edgemeter.options.training import SearchOptions, TrainOptions
from edgemeter.schemas.bundle import Bundle

MODEL_HELP = "A checkpoint, file.py:factory, a .pt2 or .onnx, hf:NAME, timm:NAME or a built-in."


app = typer.Typer(
    cls=Group,
    help="Take a PyTorch model to a small board and come back with a table.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _argument(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help)


def _command(function: Callable[..., None]) -> None:
    app.command(function.__name__.removesuffix("_"), cls=Command)(with_flags(function))


def _output(metavar: str, help: str) -> Any:
    return Option("-o", "--output", metavar=metavar, help=help)


RunFolder = Annotated[Path, _output("DIR", "For bundles, results and report.")]


@_command
def run(
    models: Annotated[list[str], _argument("MODEL", MODEL_HELP)],
    output: RunFolder,
    options: RunOptions,
) -> None:
    """Export models, measure them on each device, and write DIR/report.md."""
    from edgemeter.reports.render.markdown import opening
    from edgemeter.workflows.run import run_models

    with shown_progress() as progress:
        document = run_models(models, output, options, progress)
    typer.echo(opening(document), nl=False)


@_command
def export(
    model: Annotated[str, _argument("MODEL", MODEL_HELP)],
    output: Annotated[Path, _output("BUNDLE", "The folder to write.")],
    loading: LoadOptions,
    options: ExportOptions,
) -> None:
    """Write a model's files for one target (by default host), each checked against PyTorch."""
    with shown_progress() as progress:
        bundle = edgemeter.export_model(
            model, output, loading=loading, options=options, progress=progress
        )
    for file in bundle.manifest.files:
        typer.echo(file_line(output, file, bundle.manifest.model.from_onnx))


@_command
def compile_(
    folder: Annotated[Path, _argument("BUNDLE", "Exported for coral, with int8 files.")],
    options: CompileOptions,
    timeout: Annotated[
        int, Option("--timeout", metavar="SECONDS", min=1, max=86_400, help="For each file.")
    ] = 180,
) -> None:
    """Compile a bundle's int8 files for the Edge TPU."""
    from edgemeter.backends.edgetpu.compiling import cannot_compile, compile_bundle

    bundle = Bundle.open(folder)
    if EDGETPU not in target_named(bundle.manifest.target).backends:
        raise cannot_compile(bundle, f"is for {bundle.manifest.target}")
    with shown_progress() as progress:
        compile_bundle(bundle, options, progress=progress, timeout_seconds=timeout)
    for file in bundle.manifest.files:
        if file.format == EDGETPU.format:
            typer.echo(file_line(folder, file))


@_command
def bench(
    bundles: Annotated[
        list[Path], _argument("BUNDLE_OR_FILE", "Bundles, or .onnx and .tflite files.")
    ],
    output: Annotated[Path, _output("RESULTS", "The folder to add results to.")],
    external: ExternalFileOptions,
    code: CodeOptions,
    options: BenchOptions,
) -> None:
    """Time bundles or files on each device and, with --data, score them there."""
    from edgemeter.reports.analysis.loading import arrange
    from edgemeter.reports.render.document import compose
    from edgemeter.reports.render.markdown import opening

    with shown_progress() as progress:
        results = edgemeter.bench(
            bundles, output, options=options, external=external, code=code, progress=progress
        )
        progress.note(f"Done. For all the tables: edgemeter report {shlex.quote(str(output))}")
    typer.echo(opening(compose(arrange(results))), nl=False)


@_command
def report(
    results: Annotated[list[Path], _argument("RESULTS", "Results folders or files.")],
    options: ReportOptions,
    only: FilterOptions,
    output: Annotated[
        Path | None, _output("FILE", "A .md, .html, .csv, .json or .tex. Default: print.")
    ] = None,
) -> None:
    """Turn stored results into tables."""
    with shown_progress() as progress:
        text = edgemeter.report(results, output, options=options, only=only, progress=progress)
    if output is None:
        typer.echo(text, nl=False)


@_command
def profile(
    bundle: Annotated[Path, _argument("BUNDLE", "From `edgemeter export`.")],
    options: ProfileOptions,
    output: Annotated[
        Path | None, _output("FILE", "For every row: a .md with pictures, or a .csv.")
    ] = None,
) -> None:
    """Show where the time goes on a device, by PyTorch module."""
    from edgemeter.workflows.profile import profile as profile_bundle

    with shown_progress() as progress:
        typer.echo(profile_bundle(bundle, output, options, progress), nl=False)


@_command
def check(
    file: Annotated[Path, _argument("FILE", "Any .onnx or .tflite file.")],
    target: Annotated[str, Option("--target", metavar="NAME", help=help_text("One of {targets}."))],
) -> None:
    """Tell whether a file will load on a board, and list what will not."""
    from edgemeter.workflows.check import check_file

    loads, lines = check_file(file, target.strip())
    typer.echo("\n".join(lines))
    raise typer.Exit(0 if loads else 1)


_command(doctor)


@_command
def demo(timing: TimingOptions, output: RunFolder = Path("out/demo")) -> None:
    """Time and score the three XXS models on synthetic rooms. Needs no board, data or network."""
    from edgemeter.demo.running import run_demo
    from edgemeter.reports.render.markdown import opening

    with shown_progress() as progress:
        options = BenchOptions(timing=timing, command=command_line())
        document, caveat = run_demo(output, options, progress)
    typer.echo(f"{opening(document)}\n{caveat}")


@_command
def models() -> None:
    """List the built-in architectures."""
    from edgemeter.models.registry import ARCHITECTURES, count_parameters

    table = Table("Name", "Task", "Input", Column("Parameters", justify="right"), box=None)
    for architecture in ARCHITECTURES.values():
        parameters = count_parameters(architecture.config)
        shape = "x".join(map(str, architecture.input_shape))
        table.add_row(architecture.name, architecture.task.name, shape, f"{parameters:,}")
    Console().print(table)


@_command
def compare(
    old: Annotated[Path, _argument("OLD", "Results, or a bundle.")],
    new: Annotated[Path, _argument("NEW", "The same kind as OLD.")],
    limits: CompareOptions,
    options: MeasureOptions,
    code: CodeOptions,
    as_json: Annotated[bool, Option("--json", help="Print the verdicts as JSON.")] = False,
) -> None:
    """Exit 0 only if NEW is shown to be as fast and accurate as OLD, and within budget."""
    from edgemeter.workflows.compare import ComparisonFailed

    with shown_progress() as progress:
        try:
            verdicts = edgemeter.compare(
                old, new, limits=limits, options=options, code=code, progress=progress
            )
        except ComparisonFailed as failure:
            verdicts = failure.verdicts
    failed = any(verdict.fails for verdict in verdicts)
    if as_json:
        rows = []
        for verdict in verdicts:
            names = {"row": verdict.row, "outcome": verdict.outcome.lower(), "text": verdict.text}
            rows.append({**names, **verdict.figures})
        content = {"passed": not failed, "verdicts": rows}
        typer.echo(to_json(content, indent=1, inf_nan_mode="strings"))
    else:
        for verdict in verdicts:
            typer.echo(verdict)
    raise typer.Exit(int(failed))


@_command
def shrink(
    model: Annotated[str, _argument("MODEL", MODEL_HELP)],
    data: Annotated[Path, Option("--data", metavar="DATA", help="Photos. They need no labels.")],
    output: Annotated[Path, _output("DIR", "For the models and the report.")],
    options: ShrinkOptions,
) -> None:
    """Write the fastest model within an accuracy budget as DIR/best.onnx. Run again to resume."""
    hold_heap_steady()  # else a quarter of the time goes to page faults
    with shown_progress() as progress:
        best = edgemeter.shrink(model, data, output, options=options, progress=progress)
    if is_first_process():
        typer.echo(best)


@_command
def train(
    model: Annotated[str, _argument("MODEL", "A built-in name, checkpoint or file.py:factory.")],
    data: Annotated[
        Path, Option("--data", metavar="DATA", help="Labelled frames, or photos to distil on.")
    ],
    output: Annotated[Path, _output("DIR", "For checkpoints and curves.")],
    options: TrainOptions,
) -> None:
    """Train, distil or prune a model, and write DIR/best.safetensors. Run it again to resume."""
    with shown_progress() as progress:
        best = edgemeter.train(model, data, output, options=options, progress=progress)
    if is_first_process():
        typer.echo(best)


@_command
def search(
    space: Annotated[str, _argument("SPACE", "vit, lvt, or their copies vit-small, lvt-small.")],
    data: Annotated[Path, Option("--data", metavar="DATA", help="Labelled training photos.")],
    output: Annotated[Path, _output("DIR", "For the supernet and winners.")],
    options: SearchOptions,
) -> None:
    """Train a supernet, search it, and write DIR/winner.safetensors. Run it again to resume."""
    with shown_progress() as progress:
        summary = edgemeter.search_models(
            space.strip(), data, output, options=options, progress=progress
        )
        if is_first_process():
            progress.note(f"Wrote the report with its plots to {output / 'report.md'}.")
    if is_first_process():
        typer.echo(summary)
