"""Loading a network and its weights from the MODEL that the user names."""

import importlib
import re
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import nn

from edgemeter.errors import EdgemeterError, UsageError, first_line
from edgemeter.export.capture.onnx_source import read_metadata_of
from edgemeter.files import sha256_of
from edgemeter.models.checkpoint_files import check_model_file, is_torchscript, read_torchscript
from edgemeter.models.checkpoints import Checkpoint
from edgemeter.models.examples import Examples
from edgemeter.models.factories import Factory
from edgemeter.models.genomes import architecture_from, size_label
from edgemeter.models.libraries import hf, ultralytics_models
from edgemeter.models.libraries.anchored import anchored_model
from edgemeter.models.libraries.hubs import HUBS, load_named
from edgemeter.models.libraries.pipeline import LibraryModel
from edgemeter.models.panoptic.network import PanopticFpn
from edgemeter.models.pretrained import fetch_pretrained
from edgemeter.models.registry import ARCHITECTURES, Architecture
from edgemeter.models.trained import BEST, BEST_ONNX, METADATA_KEY, load_weights, read_metadata
from edgemeter.models.unwrapping import is_anchored, network_in
from edgemeter.models.white_frame import with_own_frame
from edgemeter.options.export import LoadOptions, TaskOptions
from edgemeter.options.fields import with_keywords
from edgemeter.progress import SILENT, Progress
from edgemeter.quiet import quietly
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.schemas.checkpoint import ArchitectureSpec, CheckpointMetadata
from edgemeter.schemas.task import DepthOutput, TaskSpec
from edgemeter.tasks.base import ModelCard


@dataclass(frozen=True)
class LoadedModel:
    """A model, with what is known of its origin, architecture and inputs."""

    info: ModelInfo
    module: nn.Module | None  # None for an ONNX file, which is at `info.source`
    architecture: Architecture | None = None
    examples: Examples | None = None  # the inputs that came with it
    metadata: CheckpointMetadata | None = None  # of a checkpoint that `train` or `shrink` wrote
    named: LibraryModel | None = None  # what hf:NAME and its kin loaded

    @cached_property
    def library(self) -> LibraryModel | None:
        """The model as its library knows it, whether it was named or handed over as a module."""
        if self.named or self.module is None:
            return self.named
        if is_anchored(self.module):
            return anchored_model(self.module)
        return ultralytics_models.ultralytics_model(network_in(self.module))

    @cached_property
    def card(self) -> ModelCard:
        """What the module or the ONNX file says of its outputs."""
        if self.module is None:
            return ultralytics_models.card_of_file(read_metadata_of(Path(str(self.info.source))))
        card = ultralytics_models.card_of_module(network_in(self.module))
        return card if card.names else replace(card, names=hf.class_names(self.module))

    @property
    def task(self) -> TaskSpec | None:
        """The task that the model states, in a checkpoint, an architecture, a library or a file."""
        if stating := self.metadata or self.architecture or self.library:
            return stating.task
        return ultralytics_models.task_of(self.card)

    def task_for(self, options: TaskOptions) -> TaskSpec | None:
        """The task, with NYU's white frame if none is stated and the weights depend on it."""
        task, architecture = self.task, self.architecture
        is_recorded = self.metadata and self.metadata.records_frame
        if options.white_frame or is_recorded or not (architecture and self.info.trained):
            return task
        if not (task and isinstance(task.output, DepthOutput) and self.module):
            return task
        return with_own_frame(self.info.name, self.module, task, architecture.input_shape)


@with_keywords()
def load_model(
    spec: str | Path, *, options: LoadOptions, progress: Progress = SILENT
) -> LoadedModel:
    """Load a model from a file, a library (hf:NAME), a built-in name or a factory (file.py:make).

    The file may be a checkpoint, an architecture's .json, TorchScript, a .pt2 or an .onnx.
    """
    loaded = _load(spec, options, progress)
    loaded.info.proposals, loaded.info.detections = options.proposals, options.detections
    if counts := loaded.info.model_dump(include={"proposals", "detections"}, exclude_none=True):
        if not isinstance(loaded.module, PanopticFpn):
            raise UsageError(f"--{next(iter(counts))} is for the built-in panoptic models.")
        loaded.module.config = loaded.module.config.model_copy(update=counts)
    return loaded


def runs_code(spec: str) -> bool:
    """Whether loading this MODEL or --arch runs Python, or a program, that it holds or names."""
    if (path := Path(spec).expanduser()).is_file():
        return path.suffix.lower() == ".pt2" or is_torchscript(path)
    return spec.partition(":")[0].lower() not in HUBS and Factory.parse(spec) is not None


def _load(spec: str | Path, options: LoadOptions, progress: Progress) -> LoadedModel:
    path = Path(spec).expanduser()
    if path.is_file():
        return _from_file(path, options, progress)
    if architecture := ARCHITECTURES.get(name := str(spec).lower()):
        if options.pretrained:
            loaded = load_model(fetch_pretrained(name, progress), arch=name, progress=progress)
            loaded.info.name = name
            return loaded
        info = ModelInfo(name=name, source=name, trained=False)
        info.family, info.size = architecture.family, architecture.size
        return LoadedModel(info, architecture.build(), architecture)
    if (prefix := name.partition(":")[0]) in HUBS and (hub_name := str(spec).partition(":")[2]):
        named = load_named(prefix, hub_name)
        info = ModelInfo(name=hub_name.rstrip("/").rpartition("/")[2], source=str(spec))
        noise = Examples.seeded([named.input_shape or ()])
        return LoadedModel(info, named.module.eval(), None, noise, named=named)
    if factory := Factory.parse(str(spec)):
        module, examples = factory.build()
        info = ModelInfo(name=factory.name, source=str(factory))
        return LoadedModel(info, module, None, examples)
    reason = "it is a folder" if path.is_dir() else "there is no such file"
    raise EdgemeterError(
        f"Cannot load the model {spec}: {reason}. Pass a checkpoint, file.py:factory, a .pt2 or "
        f".onnx file, hf:NAME, timm:NAME, torchvision:NAME, or a built-in name "
        f"({', '.join(ARCHITECTURES)})."
    )


def _from_file(path: Path, options: LoadOptions, progress: Progress) -> LoadedModel:
    arch = options.arch
    check_model_file(path)
    info = ModelInfo(name=path.stem, source=str(path.absolute()), source_sha256=sha256_of(path))
    match path.suffix.lower():
        case ".py":
            raise UsageError(f"Name the function that builds the model, as in {path}:make.")
        case ".json":
            variant = architecture_from(ArchitectureSpec.load(path), path)
            info.family, info.size = variant.family, size_label(variant)
            info.trained = False
            return LoadedModel(info, variant.build(), variant)
        case ".onnx":
            return _from_onnx(path, info)
        case ".pt2":
            return _from_program(path, info)
    if is_torchscript(path) and not arch:
        return LoadedModel(info, read_torchscript(path))
    factory = Factory.parse(arch or "")
    if arch and not factory and arch.lower() not in ARCHITECTURES:
        raise UsageError(
            f"There is no architecture {arch}. Give file.py:factory, or choose from "
            f"{', '.join(ARCHITECTURES)}."
        )
    if metadata := read_metadata(path):
        return _trained_here(path, metadata, arch, info)
    info.weights_key, info.allow_pickle = options.weights_key, options.allow_pickle
    checkpoint = Checkpoint.read(path, options.weights_key, options.allow_pickle)
    checkpoint = replace(checkpoint, allows_unused=options.allow_unused_layers)
    if factory:
        module, examples = factory.build()
        checkpoint.load_into(module, str(arch), progress)
        info.arch = str(factory)
        return LoadedModel(info, module, None, examples)
    architecture = ARCHITECTURES[arch.lower()] if arch else checkpoint.recognise()
    if architecture:
        return _built_in(checkpoint, architecture, info, progress)
    if checkpoint.models:
        return LoadedModel(info, checkpoint.whole_model(progress))
    weights = max(checkpoint.groups.values(), key=len)
    raise EdgemeterError(
        f"{path} fits no built-in architecture: its {len(weights)} tensors begin with "
        f"{next(iter(weights))}. Say what it is with --arch file.py:factory."
    )


def _from_onnx(path: Path, info: ModelInfo) -> LoadedModel:
    """An ONNX file. One that `shrink` wrote states its task."""
    if not (text := read_metadata_of(path).get(METADATA_KEY)):
        return LoadedModel(info, None)
    if path.name == BEST_ONNX:
        info.name = path.absolute().parent.name or info.name
    return LoadedModel(info, None, metadata=CheckpointMetadata.parse(text, path))


def _trained_here(
    path: Path, metadata: CheckpointMetadata, arch: str | None, info: ModelInfo
) -> LoadedModel:
    """Load a checkpoint that `train` or `search` wrote."""
    architecture = None
    if factory := Factory.parse(arch or ""):
        module, _ = factory.build()
        info.arch = str(factory)
    elif metadata.factory:
        raise UsageError(
            f"{path} was trained from the factory {metadata.factory}. A checkpoint never makes "
            f"edgemeter run code, so name it yourself: --arch {metadata.factory}."
        )
    elif arch and arch.lower() != metadata.architecture:
        raise UsageError(
            f"{path} says that it is {metadata.architecture}. Leave out --arch {arch}."
        )
    else:
        architecture = architecture_from(metadata, path)
        module = architecture.build()
        info.arch, info.family = architecture.name, architecture.family
        labels = [size_label(architecture), "pruned" if metadata.pruned else None]
        info.size = " ".join(filter(None, labels)) or None
    load_weights(module, path, metadata)
    if path.name == BEST:
        info.name = path.absolute().parent.name or info.name
    noise = Examples.seeded([metadata.input_shape])
    return LoadedModel(info, module.eval(), architecture, noise, metadata)


def _from_program(path: Path, info: ModelInfo) -> LoadedModel:
    try:
        with quietly(), path.open("rb") as file:
            _import_output_classes(path)
            program = torch.export.load(file)
            module = torch.export.unflatten(program)  # with its submodules, so blocks can be timed
    except Exception as error:  # a damaged archive can raise anything
        reason = first_line(error).partition(" Please check the warnings")[0]  # none is shown
        raise EdgemeterError(
            f"PyTorch {torch.__version__} cannot read {path}: {reason} Write it with this "
            "version's torch.export.save, from a model that returns tensors, tuples or dicts."
        ) from error
    examples = Examples.of_call(*program.example_inputs) if program.example_inputs else None
    return LoadedModel(info, module, None, examples)


def _import_output_classes(path: Path) -> None:
    """A .pt2 stores a transformers model's output class by name: it is unknown until imported."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith("/model.json")]
        graphs = b"".join(map(archive.read, names))
    for home in set(re.findall(rb'"type\\*": ?\\*"(transformers[\w.]*)\.\w+', graphs)):
        importlib.import_module(home.decode())


def _built_in(
    checkpoint: Checkpoint, architecture: Architecture, info: ModelInfo, progress: Progress
) -> LoadedModel:
    module = architecture.build()
    checkpoint.load_into(module, architecture.name, progress, architecture.released_key)
    title = " ".join(filter(None, (architecture.family, architecture.size)))
    progress.note(f"{checkpoint.path.name} is {title}.")
    info.arch, info.family, info.size = architecture.name, architecture.family, architecture.size
    info.source = str(checkpoint.path.resolve())
    return LoadedModel(info, module, architecture)
