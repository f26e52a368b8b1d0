"""A module's recorded calls, run eagerly in whatever PyTorch the board has."""

from functools import reduce
from time import perf_counter
from typing import Any, Callable, Dict, List

import numpy as np

from .base import SOURCE
from .eager_torch import TorchRunner


class RecordedRunner(TorchRunner):
    """Runs source that the host has just generated, never one from a bundle."""

    def __init__(self, path: str) -> None:
        import torch

        torch.set_num_threads(self.threads)
        self._torch = torch
        self._seconds: Dict[str, float] = {}
        names = {"torch": torch, "find": find, "clock": perf_counter}
        with np.load(path) as file:
            names.update((x, torch.from_numpy(file[x])) for x in file.files if x != SOURCE)
            exec(compile(file[SOURCE].tobytes(), "<recorded>", "exec"), names)
        forward: Any = names["forward"]
        self._module = lambda *inputs: forward(self._seconds, *inputs)

    def get_outputs(self) -> List[np.ndarray]:
        return [each.numpy().copy() for each in self._outputs]


def find(path: str) -> Callable[..., Any]:
    """The function at a path such as "torch.relu", or one of ours where this PyTorch lacks it."""
    import torch

    from . import old_torch

    name = path.replace(".__get__", "").rpartition(".")[2]
    if name == "gelu" and TorchRunner.version().number < (1, 12):
        return old_torch.gelu
    try:
        found: Any = reduce(getattr, path.split(".")[1:], torch)
    except (AttributeError, RuntimeError):
        found = old_torch.LACKING.get(name)
    if found is None:
        raise RuntimeError(f"torch {torch.__version__} has no {path}")
    return found
