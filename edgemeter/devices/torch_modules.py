"""Hands PyTorch modules to the local agent. Imported only when the torch runtime is asked for."""

import pickle
import sys
from collections.abc import Mapping
from pathlib import Path

import cloudpickle
from torch import nn

from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import WHOLE_MODEL, Bundle, ModelInfo
from edgemeter.files import sha256_of


def save_bundle_module(bundle: Bundle, given: Mapping[str, nn.Module], path: Path) -> None:
    info = bundle.manifest.model
    module = given[info.name] if info.name in given else _load_again(info)
    blocks = {part.name: part.module for part in bundle.manifest.parts if part.name != WHOLE_MODEL}
    try:
        _save(module, blocks, path)
    except (pickle.PickleError, TypeError, RuntimeError) as error:
        raise EdgemeterError(
            f"{info.name} cannot be handed to the measuring process: {error}. "
            "Remove that attribute from the module, or leave out the torch runtime."
        ) from error


def save_empty_module(path: Path) -> None:
    _save(nn.Identity(), {}, path)


def _load_again(info: ModelInfo) -> nn.Module:
    if info.source is None:
        raise EdgemeterError(
            f"{info.name} was exported from Python, so the torch runtime cannot load it again. "
            "Pass the module to `bench` in `modules`, or leave out the torch runtime."
        )
    source = Path(info.source)
    if info.source_sha256 and source.is_file() and sha256_of(source) != info.source_sha256:
        raise EdgemeterError(
            f"{source} has changed since {info.name} was exported, so the torch runtime would "
            "time another model. Export it again."
        )
    from edgemeter.models.loading import load_model

    return load_model(info.source, arch=info.arch).module


def _save(module: nn.Module, blocks: dict[str, str], path: Path) -> None:
    """Write the file that `TorchRunner` opens."""
    # Classes from a file that was loaded by its path must travel whole.
    homes = {type(each).__module__ for each in module.modules()} & sys.modules.keys()
    unreachable = [sys.modules[name] for name in homes if not _importable(name)]
    for home in unreachable:
        cloudpickle.register_pickle_by_value(home)
    try:
        with path.open("wb") as file:
            pickle.dump([str(Path(each).absolute()) for each in sys.path], file)
            cloudpickle.dump((module, blocks), file)
    finally:
        for home in unreachable:
            cloudpickle.unregister_pickle_by_value(home)


def _importable(name: str) -> bool:
    """Whether a fresh process with our import path would find this module."""
    return any(finder.find_spec(name.partition(".")[0], None) for finder in sys.meta_path)
