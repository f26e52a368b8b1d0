"""What a genome file or a trained checkpoint says about its network."""

from typing import Any

from pydantic import ConfigDict, Field

from edgemeter.schemas.record import StoredRecord
from edgemeter.schemas.task import TaskSpec


class ArchitectureSpec(StoredRecord):
    """A built-in architecture's name and the changes to its config, as in a genome file.

    What a file leaves out is as in the built-in architecture.
    """

    KIND = "genome"
    ADVICE = 'Write it as {"architecture": "asb-vit", "genes": {"width": 216}}.'
    model_config = ConfigDict(extra="forbid")  # people type these

    architecture: str | None = None  # a built-in name
    genes: dict[str, Any] = Field(default_factory=dict)  # fields of its config
    task: TaskSpec | None = None
    input_shape: tuple[int, ...] | None = None


class CheckpointMetadata(ArchitectureSpec):
    """What a trained checkpoint stores beside its weights: its network, task and scores."""

    KIND = "checkpoint"
    ADVICE = StoredRecord.ADVICE
    model_config = ConfigDict(extra="ignore")

    factory: str | None = None  # in place of an architecture
    task: TaskSpec
    input_shape: tuple[int, ...]
    pruned: bool = False  # then the tensors' shapes give each layer's width
    epoch: int = 0
    validation: dict[str, float] = Field(default_factory=dict)
