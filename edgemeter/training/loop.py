"""The one training loop. Each step's randomness comes from its number, so a run can resume."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from edgemeter.errors import EdgemeterError
from edgemeter.models.cards import BEST, Card, write_weights
from edgemeter.progress import Progress
from edgemeter.training.data import Views
from edgemeter.training.learner import Learner
from edgemeter.training.run_folder import Epoch, Standing, State, write_history
from edgemeter.training.schedule import has_stalled, learning_rate

SAVE_EVERY_SECONDS = 60
_SHARED_STREAM = 2**31  # neither a rank nor a frame's index


@dataclass
class Loop:
    learner: Learner
    views: Views
    validate: Callable[[], dict[str, float]]
    card: Card
    standing: Standing
    folder: Path
    seed: int
    progress: Progress

    def __post_init__(self) -> None:
        self.world, self.goal = self.learner.world, self.learner.goal
        self.recipe = self.goal.recipe
        self.batch_size = min(self.recipe.batch_size, len(self.views))
        self.steps_per_epoch = len(self.views) // self.batch_size
        if self.batch_size < self.world.size:
            raise EdgemeterError(
                f"A batch of {self.batch_size} cannot be shared among {self.world.size} processes. "
                "Use fewer processes, or a larger --batch-size."
            )
        self.optimizer = torch.optim.AdamW(self._parameter_groups(), fused=True)
        self.scaler = torch.GradScaler(self.world.device.type, enabled=self.world.mixed_precision)

    def restore(self, tensors: dict[str, Any]) -> None:
        for name, owner in self._owners().items():
            if tensors.get(name):  # a scaler has no state on the CPU
                owner.load_state_dict(tensors[name])

    def run(self) -> None:
        history = self.standing.history
        model: nn.Module = self.learner
        if self.world.size > 1:
            model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
        self._save()
        while len(history) < self.recipe.epochs and not has_stalled(self.recipe, self._merits()):
            try:
                self._train_epoch(model)
            except torch.OutOfMemoryError as error:
                raise EdgemeterError(
                    f"A batch of {self.batch_size} does not fit in the GPU's memory. Train again "
                    "with --fresh and a smaller --batch-size, or on more GPUs."
                ) from error
            self._finish_epoch()

    def _train_epoch(self, model: nn.Module) -> None:
        standing, epoch = self.standing, len(self.standing.history)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.views))
        batches = order[: self.steps_per_epoch * self.batch_size].reshape(-1, self.batch_size)
        own = batches[standing.steps :, self.world.rank :: self.world.size].tolist()
        loader = DataLoader(
            self.views,
            batch_sampler=[[(epoch, index) for index in batch] for batch in own],
            num_workers=self.world.loaders,
        )
        model.train()
        saved_at = ticked_at = time.monotonic()
        for photos, targets in loader:
            step = epoch * self.steps_per_epoch + standing.steps
            self.progress.step("Training", step, self.recipe.epochs * self.steps_per_epoch)
            standing.loss_sum += self._step(model, step, photos, targets)
            standing.steps += 1
            now = time.monotonic()
            standing.seconds, ticked_at = standing.seconds + now - ticked_at, now
            if now - saved_at > SAVE_EVERY_SECONDS:
                self._save()
                saved_at = now

    def _step(self, model: nn.Module, step: int, photos: Tensor, targets: Tensor) -> float:
        torch.manual_seed(np.random.default_rng([self.seed, step, self.world.rank]).integers(2**63))
        self.learner.begin_step(np.random.default_rng([self.seed, step, _SHARED_STREAM]))
        for group in self.optimizer.param_groups:
            group["lr"] = self._rate(step)
        photos = photos.to(self.world.device)
        share = len(photos) / self.batch_size
        loss = model(photos, targets.to(self.world.device)) * share
        self.optimizer.zero_grad()
        self.scaler.scale(loss * self.world.size).backward()  # DDP divides by that
        whole_loss = sum(self.world.gathered(loss.item()))
        if not math.isfinite(whole_loss):
            raise EdgemeterError(
                f"The loss became {whole_loss} in epoch {len(self.standing.history) + 1}. "
                f"{self.folder} keeps the epochs before. Train again with a lower --learning-rate."
            )
        if self.recipe.most_gradient_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), self.recipe.most_gradient_norm)
        with self.learner.updating():
            self.scaler.step(self.optimizer)
        self.scaler.update()
        return whole_loss

    def _finish_epoch(self) -> None:
        standing, best_before = self.standing, max(self._merits(), default=-math.inf)
        number = len(standing.history) + 1
        epoch = Epoch(
            loss=standing.loss_sum / standing.steps,
            learning_rate=self._rate(number * self.steps_per_epoch - 1),
            seconds=standing.seconds,
            validation=self.world.from_leader(self.validate),
        )
        standing.history.append(epoch)
        standing.steps, standing.loss_sum, standing.seconds = 0, 0, 0
        is_best = number == 1 or self._merits()[-1] > best_before
        if self.world.leads:
            if is_best:
                card = self.card.model_copy(
                    update={"epoch": number, "validation": epoch.validation}
                )
                write_weights(self.learner.network, self.folder / BEST, card)
            write_history(self.folder, standing.history, self.goal.SCORE)
        self._save()
        self.progress.note(
            f"Epoch {number}: loss {epoch.loss:.4g}, validation {self.goal.SCORE} "
            f"{epoch.validation[self.goal.SCORE]:.4g}{' (best)' * is_best}, {epoch.seconds:.0f} s"
        )

    def _rate(self, step: int) -> float:
        steps = self.recipe.epochs * self.steps_per_epoch
        return learning_rate(self.recipe, step, steps, self._merits())

    def _merits(self) -> list[float]:
        scores = [each.validation[self.goal.SCORE] for each in self.standing.history]
        return [-math.inf if math.isnan(each) else self.goal.SIGN * each for each in scores]

    def _parameter_groups(self) -> list[dict[str, Any]]:
        learned = [each for each in self.learner.parameters() if each.requires_grad]
        least_axes = 2 if self.recipe.decay_matrices_only else 0
        decayed = [each for each in learned if each.ndim >= least_axes]
        return [
            {"params": decayed, "weight_decay": self.recipe.weight_decay},
            {"params": [each for each in learned if each.ndim < least_axes], "weight_decay": 0},
        ]

    def _owners(self) -> dict[str, Any]:
        return {
            "network": self.learner.network,
            "hints": self.learner.hints,
            "optimizer": self.optimizer,
            "scaler": self.scaler,
        }

    def _save(self) -> None:
        if self.world.leads:
            tensors = {name: owner.state_dict() for name, owner in self._owners().items()}
            State(self.standing, tensors).save(self.folder)
