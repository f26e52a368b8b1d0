"""`train`: trains, distils or prunes a model."""

from functools import partial
from pathlib import Path

from edgemeter.boards.registry import target_named
from edgemeter.compression.pruning import pruned_tensors
from edgemeter.models.loading import load_model
from edgemeter.options.fields import with_keywords
from edgemeter.options.training import TrainOptions
from edgemeter.progress import SILENT, Progress
from edgemeter.training.distributed import distributed_context
from edgemeter.training.fitting import fit
from edgemeter.training.starting import Student


@with_keywords()
def train(
    model: str | Path,
    data: str | Path,
    output: str | Path,
    *,
    options: TrainOptions,
    progress: Progress = SILENT,
) -> Path:
    """Train a model in the folder `output`, and return the path of the best checkpoint.

    A run that is already there is resumed.
    """
    with distributed_context() as context:
        progress = progress if context.leads else SILENT
        student = Student.of(load_model(model, arch=options.arch, progress=progress), options)
        rates = target_named(options.target).rates
        prune = partial(pruned_tensors, ratio=options.prune or 0, rates=rates, progress=progress)
        shrink = prune if options.prune else None
        return fit(student, Path(data), Path(output), options, context, progress, shrink=shrink)
