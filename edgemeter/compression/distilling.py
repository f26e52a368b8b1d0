"""Distilling for a given time: a student graph learns its teacher's outputs and inner maps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor, distributed
from torch.nn import functional

from edgemeter.compression.batches import Batch, Tensors
from edgemeter.compression.hints import Hints
from edgemeter.compression.input_size import resized, size_of_input
from edgemeter.compression.network import Network
from edgemeter.compression.optimizer import Optimizer
from edgemeter.compression.own_metric import Draws
from edgemeter.compression.views import Views
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.distilling import Distance, Distilling, relative_error
from edgemeter.training.data import as_input
from edgemeter.training.distributed import DistributedContext

RATE = 2e-3
HINT_WEIGHT = 2
SAMPLE_FRAMES = 32  # that the optimizer's scales and the hints' fits come from
_BATCH = {"cpu": 4, "cuda": 32}  # for each process
_WARM_UP_STEPS, _SETTLING_STEPS = 8, 400


@dataclass(frozen=True)
class Lesson:
    """The original as a teacher, with the photos that it teaches on."""

    teacher: ir.Graph
    spec: TaskSpec
    task: Distilling
    views: Views | Draws
    averages_mirrors: bool  # whether the target is the mean for a photo and its mirror image

    def inputs(self, photos: Batch, graph: ir.Graph) -> Batch:
        """Photos in 0..1 as a graph's input. The user's own arrays are that already."""
        if isinstance(photos, Tensors):
            return photos
        if photos.shape[2:] != (size := size_of_input(graph)):
            # Bicubic, as a second bilinear resize would blur more than the model's own one does.
            photos = functional.interpolate(photos, size, mode="bicubic", antialias=True).clamp(
                0, 1
            )
        if graph.inputs[0].dtype == ir.DataType.FLOAT:
            return as_input(photos, self.spec, torch.channels_last)
        is_bgr = self.spec.preprocessing.colour_order == "bgr"
        return ((photos.flip(1) if is_bgr else photos) * 255).round()

    def distance(self, network: Network) -> Distance:
        return relative_error if network.ends_early else self.task.distance


class Distiller:
    """Trains one student, a step at a time."""

    def __init__(
        self, student: ir.Graph, lesson: Lesson, context: DistributedContext, seed: Sequence[int]
    ) -> None:
        self.network = Network(student, context.device)
        self._lesson, self._context = lesson, context
        teacher: ir.Graph | None = lesson.teacher
        if lesson.task.outputs_follow_size:
            teacher = resized(lesson.teacher, size_of_input(student))
        assert teacher is not None
        self._teacher = Network(teacher, context.device)
        # All processes start from the same sample, and so take the same steps.
        photos = lesson.views.batch(SAMPLE_FRAMES, np.random.default_rng([*seed, 0]))
        ours, theirs = self._inputs(photos)
        self._optimizer = Optimizer(self.network, ours)
        self._hints = Hints(self.network, self._teacher, ours, theirs)
        self._random = np.random.default_rng([*seed, 1 + context.rank])
        self._steps = 0

    def train(self, share_done: Callable[[Network], float]) -> ir.Graph:
        """Train at a falling rate until `share_done` reaches 1, and return the new graph.

        Only the first process is asked, so that all stop together.
        """
        while (share := self._context.from_leader(lambda: share_done(self.network))) < 1:
            self._steps += 1
            self._loss().backward()
            if self._gather_gradients():
                self._optimizer.step(self._rate(share))
        return self.network.trained()

    def _rate(self, share: float) -> float:
        """The rate, which is lower in a run that will be too short to settle again."""
        all_steps = self._steps / max(share, 1e-9)
        peak = RATE * min(1, math.sqrt(all_steps / _SETTLING_STEPS))
        return peak * min(1, self._steps / _WARM_UP_STEPS) * (1 - share)

    def _inputs(self, photos: Batch) -> list[Batch]:
        photos = photos.to(self._context.device)
        return [self._lesson.inputs(photos, own.graph) for own in (self.network, self._teacher)]

    def _loss(self) -> Tensor:
        lesson, count = self._lesson, _BATCH[self._context.device.type]
        photos = lesson.views.batch(count // (1 + lesson.averages_mirrors), self._random)
        if lesson.averages_mirrors and isinstance(photos, Tensor):
            photos = torch.cat([photos, photos.flip(-1)])
        ours, theirs = self._inputs(photos)
        with torch.no_grad():
            taught, taught_maps = self._hints.run(self._teacher, theirs)
        if lesson.averages_mirrors:
            taught[0] = (taught[0] + taught[0].roll(count // 2, 0).flip(-1)) / 2
        outputs, maps = self._hints.run(self.network, ours)
        loss = lesson.distance(self.network)(outputs, taught, lesson.spec).mean()
        return loss + HINT_WEIGHT * self._hints.error(maps, taught_maps)

    def _gather_gradients(self) -> bool:
        """Sum the processes' gradients. If any is not finite, drop them all and return False."""
        parameters = self._optimizer.parameters
        gradients = [x.grad for x in parameters if x.grad is not None]
        if self._context.size > 1:
            joined = torch.cat([gradient.flatten() for gradient in gradients])
            distributed.all_reduce(joined)
            parts = joined.split([gradient.numel() for gradient in gradients])
            for gradient, part in zip(gradients, parts, strict=True):
                gradient.copy_(part.view(gradient.shape))
        if math.isfinite(torch.nn.utils.get_total_norm(gradients)):
            return True
        for parameter in parameters:
            parameter.grad = None
        return False
