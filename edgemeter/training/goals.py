"""What training needs to know of each task: its targets, its loss, and the score that decides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgemeter.errors import EdgemeterError
from edgemeter.tasks.classification import count_classes, match_classes
from edgemeter.tasks.dataset import Label
from edgemeter.tasks.depth import CM_PER_UNIT, resize_depth
from edgemeter.tasks.segmentation import NO_CLASS, check_labels, check_logits, resize_labels
from edgemeter.tasks.spec import TaskSpec
from edgemeter.training.depth_loss import depth_loss
from edgemeter.training.recipes import Recipe

DEPTH_SHIFT_CM = 10


class Goal(ABC):
    SCORE: str  # the metric that picks the best epoch
    SIGN: int  # 1 if a higher score is better, -1 if a lower one is

    def __init__(self, task: TaskSpec, recipe: Recipe, output_shape: tuple[int, ...]) -> None:
        self.task, self.recipe, self.output_shape = task, recipe, output_shape

    @abstractmethod
    def target(self, truth: Any, random: np.random.Generator) -> np.ndarray:
        """From a frame's truth, which is already cropped and mirrored like its photo."""

    @abstractmethod
    def taught(self, output: Tensor, teachers_task: TaskSpec) -> Tensor:
        """A batch of targets from a teacher's output."""

    @abstractmethod
    def as_truth(self, target: np.ndarray) -> Any:
        """One of `taught`'s targets as the scorer takes it."""

    @abstractmethod
    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The mean over the batch."""


class DepthGoal(Goal):
    SCORE, SIGN = "rmse_cm", -1

    def __init__(self, task: TaskSpec, recipe: Recipe, output_shape: tuple[int, ...]) -> None:
        super().__init__(task, recipe, output_shape)
        if output_shape[:-2] not in ((1,), (1, 1)):
            raise EdgemeterError(
                f"The model's first output has shape {output_shape}, not (1, 1, H, W) or "
                "(1, H, W). Make the depth map its first output."
            )

    def target(self, truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
        depth = resize_depth(truth, *self.output_shape[-2:])
        if random.random() < self.recipe.augmentations.depth_shift:
            shift = random.uniform(-DEPTH_SHIFT_CM, DEPTH_SHIFT_CM)
            depth = np.where(depth > 0, np.maximum(depth + shift, 1), 0)
        return depth[np.newaxis].astype(np.float32)

    def taught(self, output: Tensor, teachers_task: TaskSpec) -> Tensor:
        depth, size = _in_cm(output, teachers_task), self.output_shape[-2:]
        if depth.shape[-2:] != size:
            depth = functional.interpolate(depth, size, mode="bilinear", antialias=True)
        return depth.clamp(min=1)  # 0 would be a hole

    def as_truth(self, target: np.ndarray) -> np.ndarray:
        return target[0]

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return depth_loss(_in_cm(output, self.task), target)


def _in_cm(output: Tensor, task: TaskSpec) -> Tensor:
    return output.reshape(len(output), 1, *output.shape[-2:]) * CM_PER_UNIT[str(task.output_unit)]


class ClassGoal(Goal):
    SCORE, SIGN = "top1", 1

    def __init__(self, task: TaskSpec, recipe: Recipe, output_shape: tuple[int, ...]) -> None:
        super().__init__(task, recipe, output_shape)
        self._count = count_classes(output_shape)
        self._names = tuple(task.classes or (f"{at:09}" for at in range(self._count)))
        self._outputs: dict[str, int] = {}  # by class folder

    def target(self, truth: Label, random: np.random.Generator) -> np.ndarray:
        self._outputs = self._outputs or match_classes(truth.among, self.task.classes, self._count)
        chances = np.full(self._count, self.recipe.label_smoothing / self._count, np.float32)
        chances[self._outputs[truth.folder]] += 1 - self.recipe.label_smoothing
        return chances

    def taught(self, output: Tensor, teachers_task: TaskSpec) -> Tensor:
        _check_same_classes(output[0].numel(), self._count)
        return output.flatten(1).softmax(1)

    def as_truth(self, target: np.ndarray) -> Label:
        return Label(self._names[int(target.argmax())], self._names)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(output.flatten(1), target)


class SegmentationGoal(Goal):
    SCORE, SIGN = "miou", 1

    def __init__(self, task: TaskSpec, recipe: Recipe, output_shape: tuple[int, ...]) -> None:
        super().__init__(task, recipe, output_shape)
        check_logits(output_shape)

    def target(self, truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
        check_labels(truth, self.output_shape[1])
        return resize_labels(truth, *self.output_shape[2:]).astype(np.int64)

    def taught(self, output: Tensor, teachers_task: TaskSpec) -> Tensor:
        _check_same_classes(output.shape[1], self.output_shape[1])
        return functional.interpolate(output, self.output_shape[2:], mode="bilinear").softmax(1)

    def as_truth(self, target: np.ndarray) -> np.ndarray:
        return target.argmax(0)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        # Over all pixels, labelled or not, so that every frame of a batch weighs the same.
        return functional.cross_entropy(
            output, target, ignore_index=NO_CLASS, reduction="none"
        ).mean()


def _check_same_classes(teachers: int, students: int) -> None:
    if teachers != students:
        raise EdgemeterError(
            f"The teacher has {teachers} classes and the model has {students}. "
            "Choose a teacher with the same classes."
        )


GOALS: dict[str, type[Goal]] = {
    "depth": DepthGoal,
    "classification": ClassGoal,
    "segmentation": SegmentationGoal,
}


def first_output(outputs: Any) -> Tensor:
    """Of a tensor, a tuple or a dictionary of them."""
    while not torch.is_tensor(outputs):
        outputs = next(iter(outputs.values() if isinstance(outputs, dict) else outputs))
    return outputs
