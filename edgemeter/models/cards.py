"""Checkpoints that `train` writes: safetensors, with a card that says what they are."""

from pathlib import Path

import safetensors.torch
from pydantic import ConfigDict, Field
from torch import nn

from edgemeter.errors import EdgemeterError
from edgemeter.files import write_whole
from edgemeter.models.blueprints import Blueprint
from edgemeter.models.layer_widths import take_tensors
from edgemeter.records import StoredRecord
from edgemeter.tasks.spec import TaskSpec

BEST = "best.safetensors"
_KEY = "edgemeter"  # in the file's metadata


class Card(Blueprint):
    KIND = "checkpoint"
    ADVICE = StoredRecord.ADVICE
    model_config = ConfigDict(extra="ignore")

    factory: str | None = None  # in place of an architecture
    task: TaskSpec
    input_shape: tuple[int, ...]
    pruned: bool = False  # then the tensors' shapes give each layer's width
    epoch: int = 0
    validation: dict[str, float] = Field(default_factory=dict)


def write_weights(network: nn.Module, path: Path, card: Card) -> None:
    # Copies, as safetensors takes neither shared nor channels-last tensors.
    tensors = {key: x.cpu().contiguous().clone() for key, x in network.state_dict().items()}
    write_whole(path, safetensors.torch.save(tensors, {_KEY: card.model_dump_json()}))


def read_card(path: Path) -> Card | None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_KEY)
    except safetensors.SafetensorError:  # another kind of checkpoint, or a damaged one
        return None
    return Card.parse(text, path) if text else None


def load_weights(network: nn.Module, path: Path, card: Card) -> None:
    tensors = safetensors.torch.load_file(path)
    try:
        if card.pruned:
            take_tensors(network, tensors)
        network.load_state_dict(tensors)
    except (RuntimeError, AttributeError) as error:
        found = " ".join(str(error).split())[:300]
        raise EdgemeterError(
            f"{path} does not fit {card.architecture or card.factory}: {found} "
            "Use the model that it was trained from, unchanged."
        ) from error
