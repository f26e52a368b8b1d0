"""Checkpoints that `train` writes: safetensors, with metadata that says what they are."""

from pathlib import Path

import safetensors.torch
from torch import nn

from edgemeter.errors import EdgemeterError
from edgemeter.models.layer_widths import take_tensors
from edgemeter.schemas.checkpoint import CheckpointMetadata

BEST = "best.safetensors"
BEST_ONNX = "best.onnx"  # that `shrink` writes
METADATA_KEY = "edgemeter"


def weights_file(network: nn.Module, metadata: CheckpointMetadata) -> bytes:
    """The bytes of a safetensors checkpoint with the network's tensors and `metadata`."""
    # Copies, as safetensors takes neither shared nor channels-last tensors.
    tensors = {key: x.cpu().contiguous().clone() for key, x in network.state_dict().items()}
    return safetensors.torch.save(tensors, {METADATA_KEY: metadata.model_dump_json()})


def read_metadata(path: Path) -> CheckpointMetadata | None:
    """The metadata that edgemeter stored in a checkpoint, or None for any other file."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
    except safetensors.SafetensorError:  # another kind of checkpoint, or a damaged one
        return None
    return CheckpointMetadata.parse(text, path) if text else None


def load_weights(network: nn.Module, path: Path, metadata: CheckpointMetadata) -> None:
    """Load a checkpoint into `network`, first narrowing its layers if it was pruned."""
    tensors = safetensors.torch.load_file(path)
    try:
        if metadata.pruned:
            take_tensors(network, tensors)
        network.load_state_dict(tensors)
    except (RuntimeError, AttributeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise EdgemeterError(
            f"{path} does not fit {metadata.architecture or metadata.factory}: {reason} "
            "Use the model that it was trained from, unchanged."
        ) from error
