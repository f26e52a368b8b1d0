"""Lets `run` keep a bundle whose model and options have not changed."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import nn

from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import MANIFEST, Bundle
from edgemeter.export.edgetpu.compiler import find_compiler
from edgemeter.files import sha256_of
from edgemeter.fingerprints import fingerprint
from edgemeter.models.examples import Examples
from edgemeter.models.loading import LoadedModel
from edgemeter.tasks.depth_data import data_files

STAMP = "inputs.sha256"
PATH_OPTIONS = ("calibration", "classes")
LIBRARIES = ("torch", "onnx", "onnxscript", "onnxruntime", "ai-edge-litert")


def export_inputs(model: LoadedModel, options: Mapping[str, Any]) -> str | None:
    """A fingerprint of all that decides a bundle, or None where that cannot be known."""
    options = dict(options)
    options |= {key: Path(options[key]) for key in PATH_OPTIONS if options.get(key)}
    if options.get("calibration"):
        options["calibration"] = data_files(options["calibration"])
    given = options.pop("example_inputs", None)
    examples = model.examples if given is None else Examples.of(given)
    try:
        return fingerprint(
            model.info,
            _module(model.module) if model.module is not None else _onnx_files(model),
            examples and vars(examples),
            sorted(options.items()),
            str(find_compiler(options.get("edgetpu_compiler"))),
            _software(),
        )
    except (TypeError, OSError):  # such as a class that was typed at a prompt
        return None


def is_current(bundle: Path, inputs: str | None) -> bool:
    with suppress(OSError, EdgemeterError):
        samples = [bundle / part.sample for part in Bundle.open(bundle).manifest.parts]
        stamped = (bundle / STAMP).read_text() == _stamp(bundle, inputs)
        return inputs is not None and stamped and all(map(Path.is_file, samples))
    return False


def mark_current(bundle: Path, inputs: str | None) -> None:
    (bundle / STAMP).write_text(_stamp(bundle, inputs))


def _stamp(bundle: Path, inputs: str | None) -> str:
    return fingerprint(inputs, sha256_of(bundle / MANIFEST))


def _onnx_files(model: LoadedModel) -> list[Path]:
    source = Path(str(model.info.source))  # its weights may lie beside it
    return [
        x for x in sorted(source.parent.iterdir()) if x.is_file() and x.name.startswith(source.stem)
    ]


def _module(module: nn.Module) -> list[object]:
    """Its weights, its layers' settings, and the files that define its classes."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    weights = [
        fingerprint(name, x.shape, x.detach().cpu().reshape(-1).view(torch.uint8).numpy())
        for name, x in tensors
    ]
    settings = [
        {key: repr(value) for key, value in vars(each).items() if not key.startswith("_")}
        for each in module.modules()
    ]
    homes = {inspect.getfile(type(each).forward) for each in module.modules()}
    return [weights, repr(module), settings, [sha256_of(Path(each)) for each in sorted(homes)]]


@cache
def _software() -> list[str]:
    own = sorted(Path(__file__).parent.rglob("*.py"))
    return [*map(version, LIBRARIES), *map(sha256_of, own)]
