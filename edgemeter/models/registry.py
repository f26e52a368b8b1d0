"""The built-in architectures, by name."""

from dataclasses import dataclass, field, replace

import torch
from torch import nn

from edgemeter.errors import UsageError
from edgemeter.models.meter.config import FAMILIES, SIZES, MeterConfig
from edgemeter.models.meter.network import Meter
from edgemeter.models.meter.released import released_key
from edgemeter.tasks.spec import TaskSpec


@dataclass(frozen=True)
class Architecture:
    family: str
    size: str
    config: MeterConfig
    input_shape: tuple[int, ...] = (1, 3, 192, 256)
    blocks: tuple[str, ...] = ("encoder.mvit.*.transformer",)
    # Modules whose outputs a student learns from its teacher's, beside the final output.
    hints: tuple[str, ...] = ("encoder.mv2.[34]", "encoder.mvit.?", "encoder.head", "decoder.up.?")
    task: TaskSpec = field(default_factory=lambda: TaskSpec(name="depth", output_unit="cm"))
    recipe: str = "meter"

    @property
    def name(self) -> str:
        return f"{self.family}-{self.size}".lower()

    def build(self, seed: int = 0) -> nn.Module:
        """The network in eval mode, with seeded weights."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return Meter(self.config).eval()

    def released_key(self, key: str) -> str:
        return released_key(key, self.config.mixer)

    def check_input(self, shapes: list[tuple[int, ...]]) -> None:
        given = " and ".join("x".join(map(str, shape)) for shape in shapes)
        if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] != 3:
            usual = "x".join(map(str, self.input_shape))
            raise UsageError(f"{self.name} takes one RGB input such as {usual}, not {given}.")
        batch, _, height, width = shapes[0]
        if problem := self.config.size_problem(height, width):
            height, width = self.config.nearest_size(height, width)
            raise UsageError(
                f"{self.name} cannot take {given}: {problem}. "
                f"The nearest size that fits is {batch}x3x{height}x{width}."
            )


_ALL = [
    Architecture(family, size, replace(config, mixer=mixer))
    for size, config in SIZES.items()
    for family, mixer in FAMILIES.items()
]
ARCHITECTURES = {architecture.name: architecture for architecture in _ALL}
