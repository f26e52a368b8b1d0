"""`search_models`, of the public API: trains a supernet, then hands it to the searcher."""

from functools import cache, partial
from pathlib import Path

from edgemeter.errors import UsageError
from edgemeter.models.genomes import architecture_from
from edgemeter.models.loading import LoadedModel, load_model
from edgemeter.models.registry import count_parameters
from edgemeter.options.fields import with_keywords
from edgemeter.options.training import SearchOptions, TrainOptions
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.schemas.checkpoint import ArchitectureSpec, CheckpointMetadata
from edgemeter.schemas.search import Ledger
from edgemeter.search.evolution import Strategy
from edgemeter.search.measuring import find_setting
from edgemeter.search.searcher import Searcher, check_search_folder
from edgemeter.search.spaces import Space, space_named
from edgemeter.search.supernet import Supernet, SupernetLearner
from edgemeter.tasks.dataset import content_of
from edgemeter.training.data import open_split
from edgemeter.training.distributed import distributed_context
from edgemeter.training.fitting import fit
from edgemeter.training.starting import Student

MIN_SAMPLES = 6


@with_keywords()
def search_models(
    space: str,
    data: str | Path,
    output: str | Path,
    *,
    options: SearchOptions,
    progress: Progress = SILENT,
) -> str:
    """Search a space for its best network on `data`, and return the report's summary.

    Writes winner.safetensors and report.md in `output`.
    """
    chosen = space_named(space)
    data, folder = Path(data), Path(output)
    latency = options.latency
    strategy = Strategy(options.method, options.population, options.generations, options.fit.seed)
    parameters = _parameter_limits(chosen, options.min_parameters, options.max_parameters)
    if latency.max_latency is not None and not latency.max_latency > 0:
        raise UsageError(
            f"--max-latency is {latency.max_latency:g}. Give milliseconds, such as 20."
        )
    if latency.samples < MIN_SAMPLES:
        raise UsageError(f"--samples is {latency.samples}. Give at least {MIN_SAMPLES}, better 60.")
    training = TrainOptions(recipe=chosen.recipe, fit=options.fit)
    with distributed_context() as context:
        progress = progress if context.leads else SILENT
        context.from_leader(lambda: check_search_folder(folder))
        # Only the first process ever calls it, and so reaches the device.
        setting = cache(partial(find_setting, latency))
        is_timed = latency.device or latency.max_latency or latency.runtime or latency.precision
        if is_timed:
            context.from_leader(lambda: str(setting()))
        if not (file := options.supernet):
            student = _largest(chosen, training, folder)
            learner = partial(SupernetLearner, chosen)
            file = fit(student, data, folder / "supernet", training, context, progress, learner)
        weights, metadata, checksum = context.from_leader(lambda: open_supernet(chosen, file))
        split = open_split(data, metadata.task, (), training, progress)
        frames = split.validation[: options.score_frames]
        settings = {
            "networks": [space.lower(), weights.classes],
            "supernet": checksum,
            "--data": content_of(frames),
            "--score-frames": len(frames),
        }
        ledger = context.from_leader(
            lambda: Ledger.open(folder, settings, data.resolve().name, options.fit.fresh)
        )
        searcher = Searcher(
            weights, metadata, frames, parameters, ledger, folder, context, progress
        )
        if is_timed:
            return searcher.by_latency(strategy, setting, latency)
        return searcher.by_accuracy(strategy)


def _parameter_limits(space: Space, fewest: int | None, most: int | None) -> tuple[int, int]:
    """The fewest and the most parameters that a candidate may have.

    Giving only the upper limit drops the usual lower one.
    """
    low = fewest if fewest is not None else 0 if most else space.parameters[0]
    high = most or space.parameters[1]
    smallest = count_parameters(space.config((0,) * len(space.genes), classes=2))
    if high < max(low, smallest):
        raise UsageError(
            f"No candidate can have {low:,} to {high:,} parameters: the smallest has "
            f"{smallest:,}. Raise --max-parameters."
        )
    return low, high


def _largest(space: Space, options: TrainOptions, folder: Path) -> Student:
    """The space's largest network, untrained, whose weights every candidate shares."""
    genes = space.config(space.largest, classes=2).model_dump()  # the data will give the classes
    spec = ArchitectureSpec(
        architecture=space.architecture, genes=genes, task=space.task, input_shape=space.input_shape
    )
    largest = architecture_from(spec, folder)
    info = ModelInfo(name="the supernet", trained=False)
    return Student.of(LoadedModel(info, largest.build(), largest), options)


def open_supernet(space: Space, path: Path) -> tuple[Supernet, CheckpointMetadata, str | None]:
    """Load a trained supernet. Returns it with its metadata and its file's SHA-256."""
    loaded = load_model(path)
    config = loaded.architecture and loaded.architecture.config
    is_largest = config == space.config(space.largest, getattr(config, "classes", 2))
    if not (is_largest and loaded.metadata and loaded.module) or loaded.metadata.pruned:
        raise UsageError(
            f"{path} is not a supernet of this space. Give supernet/best.safetensors from an "
            "earlier search of it."
        )
    return Supernet(space, loaded.module), loaded.metadata, loaded.info.source_sha256
