"""Any point of a search space, as a built-in architecture with other genes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from edgemeter.errors import EdgemeterError
from edgemeter.models.asb.config import Genes, VitConfig
from edgemeter.models.registry import ARCHITECTURES, Architecture, count_parameters
from edgemeter.records import StoredRecord
from edgemeter.tasks.spec import TaskSpec

MOST_PARAMETERS = 500_000_000


class Blueprint(StoredRecord):
    """What a file leaves out is as in the built-in architecture."""

    KIND = "genome"
    ADVICE = 'Write it as {"architecture": "asb-vit", "genes": {"width": 216}}.'
    model_config = ConfigDict(extra="forbid")  # people type these

    architecture: str | None = None  # a built-in name
    genes: dict[str, Any] = Field(default_factory=dict)  # fields of its config
    task: TaskSpec | None = None
    input_shape: tuple[int, ...] | None = None

    def built_in(self, path: Path) -> Architecture:
        if not (known := ARCHITECTURES.get(str(self.architecture).lower())):
            raise EdgemeterError(
                f"{path} names the architecture {self.architecture}, which this edgemeter lacks. "
                f"Upgrade edgemeter, or name one of {', '.join(ARCHITECTURES)}."
            )
        config, shape = known.config, known.input_shape
        if self.genes:
            if not isinstance(config, Genes):
                raise EdgemeterError(f"{path} gives genes, but {known.name} has none.")
            try:
                config = type(config).model_validate(config.model_dump() | self.genes)
            except ValidationError as error:
                first = error.errors()[0]
                where = ".".join(map(str, ("genes", *first["loc"])))
                raise EdgemeterError(f"{path} is wrong at {where}: {first['msg']}.") from error
            if (count := count_parameters(config)) > MOST_PARAMETERS:
                raise EdgemeterError(
                    f"{path} describes {count:,} parameters, and the limit is {MOST_PARAMETERS:,}."
                )
        if isinstance(config, VitConfig):
            shape = (1, 3, config.image, config.image)
        task, shape = self.task or known.task, self.input_shape or shape
        return replace(known, config=config, task=task, input_shape=shape)

    def size_label(self, architecture: Architecture) -> str | None:
        """For reports, which should not take a variant for the built-in model."""
        usual, own = ARCHITECTURES[architecture.name].config, architecture.config
        if isinstance(own, Genes):
            own = own.model_copy(update={"classes": getattr(usual, "classes", None)})
        return architecture.size if own == usual else "variant"
