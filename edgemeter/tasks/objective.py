"""The base class of each task's training objective: its targets, loss and recipes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.recipe import Recipe


class Objective(ABC):
    """What training needs of a task: a target for each frame, and a loss.

    It has `taught`, `as_truth` and `loss` or, if it `drives_network`, only `own_pass`.
    """

    RECIPES: ClassVar[Mapping[str, Recipe]]  # the first is the default
    drives_network: ClassVar[bool] = False  # its parts, since the later ones train on true regions

    def __init__(self, task: TaskSpec, recipe: Recipe, output_shape: tuple[int, ...]) -> None:
        self.task, self.recipe, self.output_shape = task, recipe, output_shape

    @classmethod
    def choose_recipe(cls, name: str | None, task: str, usual: str | None, distils: bool) -> Recipe:
        """The recipe called `name`, or else the default. `usual` is the model's own, if any."""
        if name is None:
            wishes = [f"{task}-distil" if distils else "", usual or "", *cls.RECIPES]
            name = next(each for each in wishes if each in cls.RECIPES)
        if name not in cls.RECIPES:
            raise UsageError(
                f"There is no recipe {name} for {task}. Choose from {', '.join(cls.RECIPES)}."
            )
        return cls.RECIPES[name]

    @abstractmethod
    def target(self, truth: Any, random: np.random.Generator) -> np.ndarray:
        """The training target for a frame's truth, already cropped and mirrored like its photo."""

    def taught(self, output: Tensor, teachers_task: TaskSpec) -> Tensor:
        """A batch of targets from a teacher's output."""
        raise NotImplementedError

    def as_truth(self, target: np.ndarray) -> Any:
        """One of `taught`'s targets, converted to the ground truth that the scorer takes."""
        raise NotImplementedError

    def own_pass(self, network: nn.Module, inputs: Tensor, target: Tensor) -> Tensor:
        """The loss, for an objective that `drives_network`."""
        raise NotImplementedError

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The loss, as a mean over the batch."""
        raise NotImplementedError


def check_same_classes(teachers: int, students: int) -> None:
    if teachers != students:
        raise EdgemeterError(
            f"The teacher has {teachers} classes and the model has {students}. "
            "Choose a teacher with the same classes."
        )


def first_output(outputs: Any) -> Tensor:
    """The first tensor in a model's outputs: a tensor, or nested tuples or dictionaries."""
    while not torch.is_tensor(outputs):
        outputs = next(iter(outputs.values() if isinstance(outputs, dict) else outputs))
    return outputs
