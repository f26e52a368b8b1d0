"""Reading a checkpoint's tensors safely, and fitting them to a network."""

import pickle
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from edgemeter.errors import EdgemeterError
from edgemeter.models.registry import ARCHITECTURES, Architecture

Weights = Mapping[str, Tensor]
Rename = Callable[[str], str]

_SAVE_ADVICE = "Pass a file written by torch.save(model.state_dict(), path)."
_MOST_LISTED = 5
_NESTS = ("state_dict", "model_state_dict", "model")  # beside the optimiser's state


def read_weights(path: Path) -> Weights:
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # a damaged file can make the unpickler raise anything
        refused = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        found = (
            "it holds Python objects, and loading those would run code"
            if refused
            else f"PyTorch cannot read its {path.stat().st_size} bytes"
        )
        raise EdgemeterError(f"{path} is not a checkpoint: {found}. {_SAVE_ADVICE}") from error
    items = content.items() if isinstance(content, Mapping) else ()
    nested = [value for key, value in items if key in _NESTS and isinstance(value, Mapping)]
    items = nested[0].items() if len(nested) == 1 else items
    weights = {str(key): value for key, value in items if isinstance(value, Tensor)}
    if not weights:
        raise EdgemeterError(
            f"{path} is not a checkpoint: it holds a {type(content).__name__} "
            f"with no named tensors. {_SAVE_ADVICE}"
        )
    return weights


@dataclass(frozen=True)
class Fit:
    """How a checkpoint's tensors meet a network's. Problems use the checkpoint's names."""

    usable: dict[str, Tensor]  # by the network's names
    problems: list[str]
    unused: list[str]


def fit(network: nn.Module, weights: Weights, rename: Rename = str) -> Fit:
    """Match tensors by the network's own names or, if more of those are there, by `rename`'s."""
    wanted = network.state_dict()
    wrapped: Rename = "module.{}".format  # saved from DataParallel
    naming = max(
        (rename, str, wrapped), key=lambda name: sum(name(key) in weights for key in wanted)
    )
    usable, problems = {}, []
    for key, tensor in wanted.items():
        stored = naming(key)
        if stored not in weights:
            if not key.endswith("num_batches_tracked"):  # a counter that inference never reads
                problems.append(f"{stored} is missing")
        elif weights[stored].shape != tensor.shape:
            found, needed = tuple(weights[stored].shape), tuple(tensor.shape)
            problems.append(f"{stored} has shape {found}, not {needed}")
        else:
            usable[key] = weights[stored]
    return Fit(usable, problems, sorted(weights.keys() - {naming(key) for key in wanted}))


def load_into(network: nn.Module, match: Fit, path: Path, architecture: str) -> None:
    problems = match.problems + [f"{key} has no place in it" for key in match.unused]
    if problems:
        rest = len(problems) - _MOST_LISTED
        listed = "; ".join(problems[:_MOST_LISTED]) + (f"; and {rest} more" if rest > 0 else "")
        raise EdgemeterError(
            f"{path} does not fit {architecture}: {listed}. "
            "Save the checkpoint again, or name its architecture with --arch."
        )
    network.load_state_dict(match.usable, strict=False)


def recognise(weights: Weights, path: Path) -> Architecture:
    """The built-in architecture that most of these tensors fit."""

    def likeness(architecture: Architecture) -> float:
        with torch.device("meta"):
            match = fit(architecture.build(), weights, architecture.released_key)
        return len(match.usable) / (len(match.usable) + len(match.problems) + len(match.unused))

    scores = {name: likeness(architecture) for name, architecture in ARCHITECTURES.items()}
    best = max(scores, key=scores.__getitem__)
    if scores[best] < 0.5:
        raise EdgemeterError(
            f"{path} fits no built-in architecture: its {len(weights)} tensors begin with "
            f"{next(iter(weights))}. Say what it is with --arch file.py:factory."
        )
    return ARCHITECTURES[best]
