"""`edgemeter search`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import edgemeter
from edgemeter.cli import options
from edgemeter.cli.display import is_first_process, shown_progress
from edgemeter.cli.train import BatchSize, Epochs, Fresh, LearningRate, Seed
from edgemeter.errors import UsageError

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}
_search = partial(options.option, panel="Search", show_default=True)
_measure = partial(options.option, panel="Measure", show_default=True)


def search(
    space: Annotated[
        str, typer.Argument(metavar="SPACE", help="vit, lvt, or their copies vit-small, lvt-small.")
    ],
    data: Annotated[Path, typer.Option("--data", metavar="DATA", help="Labelled training photos.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For the supernet and winners.")
    ],
    supernet: Annotated[
        Path | None, typer.Option("--supernet", metavar="FILE", help="In place of training one.")
    ] = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    seed: Seed = 0,
    fresh: Fresh = False,
    method: Annotated[str, _search("--method", "NAME", "adaptive, plain or random.")] = "adaptive",
    population: Annotated[
        int, _search("--population", "N", "New candidates in a generation.", min=2, max=10_000)
    ] = 50,
    generations: Annotated[
        int, _search("--generations", "N", "After the random one.", min=0, max=1000)
    ] = 20,
    score_frames: Annotated[
        int, _search("--score-frames", "N", "Validation frames for each candidate.", min=1)
    ] = 1000,
    min_parameters: Annotated[options.Text, _search("--min-parameters", "N", "As 3M.")] = None,
    max_parameters: Annotated[options.Text, _search("--max-parameters", "N", "As 6.5M.")] = None,
    device: Annotated[
        options.Text, _measure("--device", "DEVICE", "Where to time candidates.")
    ] = None,
    max_latency: Annotated[
        float | None, _measure("--max-latency", "MS", "The winner's longest time there.")
    ] = None,
    runtime: Annotated[
        options.Text, _measure("--runtime", "NAME", "Default: the device's first.")
    ] = None,
    precision: Annotated[
        options.Text, _measure("--precision", "NAME", "fp32 (default), fp16 or int8.")
    ] = None,
    samples: Annotated[
        int, _measure("--samples", "N", "Candidates to time for the predictor.", max=1000)
    ] = 60,
    python: options.Python = None,
    ssh_config: options.SshConfig = None,
    inventory: options.Inventory = None,
) -> None:
    """Train a supernet, search it, and write DIR/winner.safetensors. Run it again to resume."""
    with shown_progress() as progress:
        summary = edgemeter.search_models(
            space.strip(),
            data,
            output,
            supernet=supernet,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            method=method.strip().lower(),
            population=population,
            generations=generations,
            score_frames=score_frames,
            min_parameters=_count("--min-parameters", min_parameters),
            max_parameters=_count("--max-parameters", max_parameters),
            device=device,
            max_latency=max_latency,
            runtime=options.name(runtime),
            precision=options.name(precision),
            samples=samples,
            python=python,
            ssh_config=ssh_config,
            inventory=inventory,
            seed=seed,
            fresh=fresh,
            progress=progress,
        )
        if is_first_process():
            progress.note(f"Wrote the report with its plots to {output / 'report.md'}.")
    if is_first_process():
        typer.echo(summary)


def _count(flag: str, text: str | None) -> int | None:
    if text is None:
        return None
    plain = re.sub(r"[,_](?=\d{3}\b)", "", text.strip().lower())  # thousands, but not 6,5M
    if not (found := re.fullmatch(r"(\d{1,12}(?:[.,]\d+)?(?:e\d)?)\s*([km]?)", plain)):
        raise UsageError(f"{flag} {text} is not a count. Write it as 6500000 or 6.5M.")
    return round(float(found[1].replace(",", ".")) * _MULTIPLES[found[2]])
