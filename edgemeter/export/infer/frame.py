"""Lets the agent time a whole frame, as it times a network."""

import json
from types import SimpleNamespace
from typing import Dict, List, Sequence

import numpy as np

from ...runtimes.base import Runner, Version
from ...runtimes.tensors import from_file
from .pipeline import Pipeline


class FrameRunner(Runner):
    """The pipeline around a runner that has run before. Its one input is a photo.

    `entries` is the JSON of the manifest's `file` and `task`. `head` is the file of the user's own.
    """

    @staticmethod
    def version() -> Version:
        return Version("", ())

    def __init__(self, network: Runner, entries: str, head: str = "") -> None:
        given = json.loads(entries, object_hook=lambda fields: SimpleNamespace(**fields))
        if head:
            given.task.output.head = f"{head}:{given.task.output.head.rpartition(':')[2]}"
        self._pipeline = Pipeline(network, given.file, given.task)
        self._first_outputs = from_file(network.get_outputs(), given.file.outputs)

    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        self._photo = inputs[0].copy()
        self._pipeline.warm_up(self._photo, self._first_outputs)

    def run(self) -> None:
        self._pipeline(self._photo)

    def block_seconds(self) -> Dict[str, float]:
        return self._pipeline.seconds

    def get_outputs(self) -> List[np.ndarray]:
        return []

    def close(self) -> None:
        """Do nothing: the network's runner is closed by itself."""
