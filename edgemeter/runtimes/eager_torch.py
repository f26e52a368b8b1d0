"""A PyTorch module as it is, with forward hooks on its blocks. For the local machine only."""

import pickle
import sys
from time import perf_counter
from typing import Any, Dict, List, Sequence

import numpy as np

from .base import Runner, Version, version_number


class TorchRunner(Runner):
    """Runs a pickled PyTorch module eagerly, and times its blocks with hooks.

    It opens a file that the host has just written, never one from a bundle. That holds two pickles:
    the host's import path, then the module and {part: submodule's path}.
    """

    @staticmethod
    def version() -> Version:
        import torch

        return Version(str(torch.__version__), version_number(torch.__version__))

    def __init__(self, path: str) -> None:
        import torch

        torch.set_num_threads(self.threads)
        self._torch = torch
        with open(path, "rb") as file:
            sys.path.extend(each for each in pickle.load(file) if each not in sys.path)
            module, blocks = pickle.load(file)
        self._module = module.cpu().eval()
        self._seconds: Dict[str, float] = {}
        for part, block in blocks.items():
            self._add_hooks(part, module.get_submodule(block))

    def _add_hooks(self, part: str, block: Any) -> None:
        started = 0.0

        def start(*_: Any) -> None:
            nonlocal started
            started = perf_counter()

        def stop(*_: Any) -> None:
            # A block that is called again keeps its first time: a block's file is one call too.
            self._seconds.setdefault(part, perf_counter() - started)

        block.register_forward_pre_hook(start)
        block.register_forward_hook(stop)

    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        self._inputs = [self._torch.tensor(each) for each in inputs]

    def run(self) -> None:
        self._seconds = {}
        with getattr(self._torch, "inference_mode", self._torch.no_grad)():  # from 1.9 on
            self._outputs = self._module(*self._inputs)

    def get_outputs(self) -> List[np.ndarray]:
        from torch.utils._pytree import tree_leaves

        leaves = tree_leaves(self._outputs)
        return [each.numpy().copy() for each in leaves if self._torch.is_tensor(each)]

    def block_seconds(self) -> Dict[str, float]:
        return self._seconds

    def close(self) -> None:
        del self._module
