"""From what the user calls MODEL to a network with its weights."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import ModelInfo
from edgemeter.export.capture import first_line, quietly
from edgemeter.files import sha256_of
from edgemeter.models import checkpoints
from edgemeter.models.examples import Examples
from edgemeter.models.factories import Factory
from edgemeter.models.programs import load_program
from edgemeter.models.registry import ARCHITECTURES, Architecture
from edgemeter.progress import SILENT, Progress
from edgemeter.tasks.spec import TaskSpec


@dataclass(frozen=True)
class LoadedModel:
    info: ModelInfo
    module: nn.Module | None  # None for an ONNX file, which is at `info.source`
    architecture: Architecture | None = None
    examples: Examples | None = None  # the inputs that came with it

    @property
    def task(self) -> TaskSpec | None:
        return self.architecture.task if self.architecture else None


def load_model(
    spec: str | Path, *, arch: str | None = None, progress: Progress = SILENT
) -> LoadedModel:
    path = Path(spec).expanduser()
    if path.is_file():
        return _from_file(path, arch, progress)
    if architecture := ARCHITECTURES.get(str(spec).lower()):
        info = _describe(architecture, architecture.name, architecture.name, trained=False)
        return LoadedModel(info, architecture.build(), architecture)
    if factory := Factory.parse(str(spec)):
        module, examples = factory.build()
        return LoadedModel(
            ModelInfo(name=factory.name, source=str(factory)), module, None, examples
        )
    found = "it is a folder" if path.is_dir() else "there is no such file"
    raise EdgemeterError(
        f"Cannot load the model {spec}: {found}. Pass a checkpoint, file.py:factory, a .pt2 or "
        f".onnx file, or a built-in name ({', '.join(ARCHITECTURES)})."
    )


def _from_file(path: Path, arch: str | None, progress: Progress) -> LoadedModel:
    info = ModelInfo(name=path.stem, source=str(path.absolute()), source_sha256=sha256_of(path))
    match path.suffix.lower():
        case ".py":
            raise UsageError(f"Name the function that builds the model, as in {path}:make.")
        case ".onnx":
            return LoadedModel(info, None)
        case ".pt2":
            module, examples = _read_program(path)
            return LoadedModel(info, module, None, examples)
    if factory := Factory.parse(arch or ""):
        weights = checkpoints.read_weights(path)
        module, examples = factory.build()
        checkpoints.load_into(module, checkpoints.fit(module, weights), path, str(arch))
        info.arch = str(factory)
        return LoadedModel(info, module, None, examples)
    return _built_in(path, arch, progress)


def _read_program(path: Path) -> tuple[nn.Module, Examples | None]:
    try:
        with quietly():
            program = load_program(str(path))
            module = torch.export.unflatten(program)  # with its submodules, so blocks can be timed
    except Exception as error:  # a damaged archive can raise anything
        found = first_line(error).partition(" Please check the warnings")[0]  # none is shown
        raise EdgemeterError(
            f"PyTorch {torch.__version__} cannot read {path}: {found} Write it with this version's "
            "torch.export.save, from a model that returns tensors, tuples or dicts."
        ) from error
    return module, Examples.of_call(*program.example_inputs) if program.example_inputs else None


def _built_in(path: Path, arch: str | None, progress: Progress) -> LoadedModel:
    if arch and arch.lower() not in ARCHITECTURES:
        raise UsageError(
            f"There is no architecture {arch}. Give file.py:factory, or choose from "
            f"{', '.join(ARCHITECTURES)}."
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
