"""The options of shrinking a model."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgemeter.errors import UsageError
from edgemeter.options.bench import LOCAL, AccessOptions, DataOptions, TimingOptions
from edgemeter.options.export import LoadOptions, ResizeOptions, TaskOptions
from edgemeter.options.fields import Options, internal, option, switch
from edgemeter.options.parsing import exact_names, lower, names, shape, share, share_or_path


@dataclass(frozen=True)
class ShrinkOptions(Options):
    """The options of `shrink`: everything that decides a run, other than its model and photos."""

    PANEL = "Shrink"

    validation: float | str | Path | None = option(
        None,
        "DATA|SHARE",
        "Labelled frames that the model has not seen. Default: 20% of --data, without labels.",
        parse=share_or_path,
    )
    max_accuracy_loss: float | None = option(
        None, "SHARE", "Of the task's first score. Default: 3%.", parse=share
    )
    metric: str | None = option(None, "FILE.py:NAME", "Your own score, for .npz files of samples.")
    max_ms: float | None = option(None, "MS", "Find the most accurate model within this time.")
    minutes: float = option(60, "N", "The whole run's time, over all its starts.")
    device: str = option(LOCAL, "DEVICE", "local, user@host:port, an SSH alias or emulated:NAME.")
    runtime: str | None = option(None, "NAME", "Default: the device's fastest.", parse=lower)
    bring: Sequence[str] | None = option(None, "NAME,...", "As for bench.", parse=names)
    seed: int = option(0, "N", "For the order and the augmentations.", min=0, max=2**32)
    fresh: bool = switch("Start again, in place of resuming.")
    input_shape: Sequence[int] | None = option(None, "SHAPE", "As 1x3x192x256.", parse=shape)
    outputs: Sequence[str] | None = option(None, "NAME,...", "As for export.", parse=exact_names)
    classes: Path | None = option(None, "FILE", "Each output's class, one a line.")
    example_inputs: Any = None
    clock: Callable[[], float] = internal(time.monotonic)
    loading: LoadOptions = LoadOptions()
    task: TaskOptions = TaskOptions()
    resize: ResizeOptions = ResizeOptions()
    reading: DataOptions = DataOptions()
    timing: TimingOptions = TimingOptions()
    access: AccessOptions = AccessOptions()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.minutes < math.inf:
            raise UsageError(f"--minutes is {self.minutes:g}. Give a time, such as 60.")
        if self.max_ms is not None and not 0 < self.max_ms < math.inf:
            raise UsageError(f"--max-ms is {self.max_ms:g}. Give milliseconds, such as 20.")
        if (loss := self.max_accuracy_loss) is not None and not 0 <= loss <= 1:
            raise UsageError(f"--max-accuracy-loss is {loss:g}. Give a share, such as 0.03.")
        if isinstance(self.validation, float | int) and not 0 < self.validation < 1:
            raise UsageError(f"--validation is {self.validation:g}. Give a share, such as 20%.")
        if len(self.timing.threads) > 1:
            raise UsageError("shrink times its models on one count of --threads. Give one.")
