"""`train`, of the public API."""

from collections.abc import Sequence
from pathlib import Path

from edgemeter.models.loading import load_model
from edgemeter.progress import SILENT, Progress
from edgemeter.training.fitting import Job, fit
from edgemeter.training.starting import Student
from edgemeter.training.world import joined_world


def train(
    model: str | Path,
    data: str | Path,
    output: str | Path,
    *,
    arch: str | None = None,
    init: str | Path | None = None,
    teacher: str | Path | None = None,
    teacher_arch: str | None = None,
    prune: float | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    freeze: Sequence[str] = (),
    freeze_statistics: bool = False,
    validation: float | str | Path = 0.1,
    depth_scale: float | None = None,
    input_shape: Sequence[int] | None = None,
    task: str | None = None,
    output_unit: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    seed: int = 0,
    fresh: bool = False,
    progress: Progress = SILENT,
) -> Path:
    """Train in the folder `output`, or go on with the run there. Returns the best checkpoint."""
    job = Job(
        data=Path(data),
        folder=Path(output),
        init=Path(init) if init else None,
        teacher=teacher,
        teacher_arch=teacher_arch,
        prune=prune,
        recipe=recipe,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        freeze=freeze,
        freeze_statistics=freeze_statistics,
        validation=Path(validation) if isinstance(validation, str) else validation,
        depth_scale=depth_scale,
        seed=seed,
        fresh=fresh,
    )
    with joined_world() as world:
        progress = progress if world.leads else SILENT
        student = Student.of(
            load_model(model, arch=arch, progress=progress),
            tuple(input_shape) if input_shape else None,
            seed,
            name=task,
            output_unit=output_unit,
            mean=mean,
            std=std,
        )
        return fit(student, job, world, progress)
