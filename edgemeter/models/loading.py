"""From what the user calls MODEL to a network with its weights."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import ModelInfo
from edgemeter.files import sha256_of
from edgemeter.models import checkpoints
from edgemeter.models.registry import ARCHITECTURES, Architecture
from edgemeter.progress import SILENT, Progress
from edgemeter.tasks.spec import TaskSpec


@dataclass(frozen=True)
class LoadedModel:
    info: ModelInfo
    module: nn.Module
    architecture: Architecture | None = None

    @property
    def task(self) -> TaskSpec | None:
        return self.architecture.task if self.architecture else None

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        return [self.architecture.input_shape] if self.architecture else []


def load_model(
    spec: str | Path, *, arch: str | None = None, progress: Progress = SILENT
) -> LoadedModel:
    path = Path(spec).expanduser()
    if path.is_file():
        return _from_checkpoint(path, arch, progress)
    if architecture := ARCHITECTURES.get(str(spec).lower()):
        info = _describe(architecture, architecture.name, architecture.name, trained=False)
        return LoadedModel(info, architecture.build(), architecture)
    found = "it is a folder" if path.is_dir() else "there is no such file"
    raise EdgemeterError(
        f"Cannot load the model {spec}: {found}. Pass a checkpoint, or a built-in name "
        f"({', '.join(ARCHITECTURES)})."
    )


def _from_checkpoint(path: Path, arch: str | None, progress: Progress) -> LoadedModel:
    if arch and arch.lower() not in ARCHITECTURES:
        raise UsageError(
            f"There is no architecture {arch}. Choose from {', '.join(ARCHITECTURES)}."
        )
    weights = checkpoints.read_weights(path)
    architecture = ARCHITECTURES[arch.lower()] if arch else checkpoints.recognise(weights, path)
    module = architecture.build()
    match = checkpoints.fit(module, weights, architecture.released_key)
    checkpoints.load_into(module, match, path, architecture.name)
    progress.note(f"{path.name} is {architecture.family} {architecture.size}.")
    info = _describe(architecture, path.stem, str(path.resolve()), trained=True)
    info.arch, info.source_sha256 = architecture.name, sha256_of(path)
    return LoadedModel(info, module, architecture)


def _describe(architecture: Architecture, name: str, source: str, trained: bool) -> ModelInfo:
    return ModelInfo(
        name=name,
        family=architecture.family,
        size=architecture.size,
        trained=trained,
        source=source,
    )
