"""A candidate's accuracy on validation frames, with the weights that it inherits."""

from collections.abc import Callable, Sequence

import torch

from edgemeter.models.cards import Card
from edgemeter.search.spaces import Genome
from edgemeter.search.supernet import Supernet
from edgemeter.tasks.classification import match_classes
from edgemeter.training.data import Reader, as_input, class_folders, plain_batches
from edgemeter.training.world import World

PIXELS_AT_ONCE = 2**19  # on a CPU, where a batch should stay in the cache


class CandidateScorer:
    def __init__(
        self,
        supernet: Supernet,
        card: Card,
        frames: Sequence[Reader],
        world: World,
        known: dict[str, float],
    ) -> None:
        """`known` holds the scores so far, by key, and gets the new ones."""
        self._supernet, self._world, self._known = supernet, world, known
        outputs = match_classes(class_folders(frames), card.task.classes, supernet.classes)
        height, width = card.input_shape[2:]
        at_once = max(PIXELS_AT_ONCE // (height * width), 4 if world.device.type == "cpu" else 128)
        self.batches = [
            (
                as_input(photos.to(world.device), card.task, supernet.largest),
                torch.tensor([outputs[each.folder] for each in truths], device=world.device),
            )
            for photos, truths in plain_batches(frames, card.task, card.input_shape, at_once)
        ]
        supernet.largest.to(world.device).eval()

    def __call__(
        self, genomes: list[Genome], keep: Callable[[], None] = lambda: None
    ) -> list[float]:
        """The processes take one new candidate each, then share the scores and call `keep`."""
        key, world = self._supernet.space.key, self._world
        new = list({key(x): x for x in genomes if key(x) not in self._known}.values())
        for start in range(0, len(new), world.size):
            own = new[start : start + world.size][world.rank :: world.size]
            for scores in world.gathered({key(each): self._top1(each) for each in own}):
                self._known.update(scores)
            keep()
        return [self._known[key(each)] for each in genomes]

    @torch.no_grad()
    def _top1(self, genome: Genome) -> float:
        with self._world.autocast():
            right = [self._supernet(genome, x).argmax(1) == labels for x, labels in self.batches]
        return torch.cat(right).double().mean().item()
