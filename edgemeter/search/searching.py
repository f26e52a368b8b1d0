"""`search_models`, of the public API: trains a supernet, then hands it to the searcher."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

from edgemeter.devices.inventory import LOCAL
from edgemeter.errors import UsageError
from edgemeter.export.bundle import ModelInfo
from edgemeter.models.blueprints import Blueprint
from edgemeter.models.cards import Card
from edgemeter.models.loading import LoadedModel, load_model
from edgemeter.models.registry import count_parameters
from edgemeter.progress import SILENT, Progress
from edgemeter.search.evolution import Strategy
from edgemeter.search.ledger import Ledger
from edgemeter.search.measuring import find_setting
from edgemeter.search.searcher import Searcher
from edgemeter.search.spaces import Space, space_named
from edgemeter.search.supernet import Supernet, SupernetLearner
from edgemeter.training.data import open_split
from edgemeter.training.fitting import Job, fit
from edgemeter.training.starting import Student
from edgemeter.training.world import World, joined_world

FEWEST_SAMPLES = 6


def search_models(
    space: str,
    data: str | Path,
    output: str | Path,
    *,
    supernet: str | Path | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    method: str = "adaptive",
    population: int = 50,
    generations: int = 20,
    score_frames: int = 1000,
    min_parameters: int | None = None,
    max_parameters: int | None = None,
    device: str | None = None,
    max_latency: float | None = None,
    runtime: str | None = None,
    precision: str | None = None,
    samples: int = 60,
    python: str | None = None,
    ssh_config: Path | None = None,
    inventory: Path | None = None,
    seed: int = 0,
    fresh: bool = False,
    progress: Progress = SILENT,
) -> str:
    """Write winner.safetensors and report.md in `output`; return the report's summary."""
    chosen, folder = space_named(space), Path(output)
    strategy = Strategy(method, population, generations, seed)
    parameters = _parameter_limits(chosen, min_parameters, max_parameters)
    if max_latency is not None and not max_latency > 0:
        raise UsageError(f"--max-latency is {max_latency:g}. Give milliseconds, such as 20.")
    if samples < FEWEST_SAMPLES:
        raise UsageError(f"--samples is {samples}. Give at least {FEWEST_SAMPLES}, better 60.")
    job = Job(
        Path(data),
        folder / "supernet",
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        fresh=fresh,
    )
    with joined_world() as world:
        progress, setting = progress if world.leads else SILENT, None
        if device or max_latency or runtime or precision:
            access = {"python": python, "ssh_config": ssh_config, "inventory": inventory}
            setting = world.from_leader(
                lambda: find_setting(device or LOCAL, runtime, precision, **access)
            )
        file = Path(supernet) if supernet else _train_supernet(chosen, job, world, progress)
        weights, card, checksum = world.from_leader(lambda: open_supernet(chosen, file))
        split = open_split(job.data, job.validation, card.task, None, False, progress)
        frames = split.validation[:score_frames]
        settings = {
            "networks": [space.lower(), weights.classes],
            "supernet": checksum,
            "data": job.data.resolve().name,
            "--score-frames": len(frames),
        }
        ledger = world.from_leader(lambda: Ledger.open(folder, settings, fresh))
        searcher = Searcher(weights, card, frames, parameters, ledger, folder, world, progress)
        if setting:
            return searcher.by_latency(strategy, setting, max_latency or math.inf, samples)
        return searcher.by_accuracy(strategy)


def _parameter_limits(space: Space, fewest: int | None, most: int | None) -> tuple[int, int]:
    """Giving only the upper limit drops the usual lower one."""
    low = fewest if fewest is not None else 0 if most else space.parameters[0]
    high = most or space.parameters[1]
    smallest = count_parameters(space.config((0,) * len(space.genes), classes=2))
    if high < max(low, smallest):
        raise UsageError(
            f"No candidate can have {low:,} to {high:,} parameters: the smallest has "
            f"{smallest:,}. Raise --max-parameters."
        )
    return low, high


def _train_supernet(space: Space, job: Job, world: World, progress: Progress) -> Path:
    genes = space.config(space.largest, classes=2).model_dump()  # the data will give the classes
    blueprint = Blueprint(
        architecture=space.architecture, genes=genes, task=space.task, input_shape=space.input_shape
    )
    largest = blueprint.built_in(job.folder)
    loaded = LoadedModel(ModelInfo(name="the supernet", trained=False), largest.build(), largest)
    student, learner = Student.of(loaded, None, job.seed), partial(SupernetLearner, space)
    return fit(student, replace(job, recipe=space.recipe), world, progress, learner)


def open_supernet(space: Space, path: Path) -> tuple[Supernet, Card, str | None]:
    """With its card and its file's checksum."""
    loaded = load_model(path)
    config = loaded.architecture and loaded.architecture.config
    is_largest = config == space.config(space.largest, getattr(config, "classes", 2))
    if not (is_largest and loaded.card and loaded.module) or loaded.card.pruned:
        raise UsageError(
            f"{path} is not a supernet of this space. Give supernet/best.safetensors from an "
            "earlier search of it."
        )
    return Supernet(space, loaded.module), loaded.card, loaded.info.source_sha256
