"""The backend for eager PyTorch on this machine: the reference for the exported files."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from edgemeter.backends.base import Backend, Runnable
from edgemeter.devices.link.agent import Agent, Loaded
from edgemeter.schemas.bundle import UNKNOWN_TARGET, WHOLE_MODEL, Bundle, ModelFile
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import DeviceFacts


class EagerTorch(Backend):
    """The backend that runs the PyTorch module itself, and needs no exported file."""

    name, title = "torch", "PyTorch"
    runner = "eager_torch:TorchRunner"
    format = None
    precisions = (Precision.FP32,)

    def files(self, bundle: Bundle, facts: DeviceFacts) -> dict[Precision, list[ModelFile]]:
        return {} if bundle.manifest.target == UNKNOWN_TARGET else {Precision.FP32: []}

    def runnables(
        self, bundle: Bundle, files: Sequence[ModelFile], modules: Mapping[str, Any], scratch: Path
    ) -> dict[str, Runnable]:
        """The whole model, pickled into `scratch`.

        Its blocks need no files, as forward hooks inside it time them.
        """
        from edgemeter.backends.torch_modules import save_bundle_module

        path, label = scratch / f"{uuid4().hex}.pickle", f"{bundle.manifest.model.name} in torch"
        save_bundle_module(bundle, modules, path)
        return {WHOLE_MODEL: Runnable(label, path, bundle.sample(WHOLE_MODEL))}

    def identity_model(self) -> bytes:
        from torch import nn

        return pickle.dumps([]) + pickle.dumps((nn.Identity(), {}))

    def prepare(self, agent: Agent, runnable: Runnable) -> str:
        return str(runnable.path)

    def load(self, agent: Agent, runnable: Runnable) -> Loaded:
        # The agent shares our disk, and a pickle is not worth caching.
        return agent.load(self.runner, str(runnable.path), runnable.label)
