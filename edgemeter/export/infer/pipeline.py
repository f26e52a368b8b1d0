"""From a photo to its answer: what infer.py runs, and what is timed as a whole frame."""

from functools import partial
from importlib import import_module
from inspect import signature
from time import perf_counter
from typing import Any, Dict, List, Optional

import numpy as np

from ...runtimes.base import Runner
from ...runtimes.tensors import Adapter
from ...tasks.preprocessing import Preprocessor
from ...tasks.resizing import size_of


class Pipeline:
    """Preprocessing, network and decoding. `file` and `spec` are entries of a manifest."""

    def __init__(self, runner: Runner, file: Any, spec: Any, conf: Optional[float] = None) -> None:
        self._predict = Adapter(runner, file.inputs, file.outputs)
        own = file.inputs[0]
        is_nhwc = own.layout == "nhwc"
        dtype = "float32" if own.dtype == "int8" else own.dtype  # the runner quantizes floats
        size = tuple(own.shape[1:3] if is_nhwc else own.shape[2:])
        self._preprocess = Preprocessor(spec.preprocessing, size, dtype, is_nhwc)
        self._decode = None
        task = spec.output.task
        if task != "none":
            decode = import_module(f"...tasks.{task}.decode", __package__).decode
            self._decode = partial(decode, spec=spec)
        if conf is not None:
            if not (self._decode and "conf" in signature(self._decode).parameters):
                raise ValueError(f"The task {task} has no scores to choose by. Leave out conf.")
            self._decode = partial(self._decode, conf=conf)
        self.outputs: List[np.ndarray] = []  # for the last photo
        self.seconds: Dict[str, float] = {}  # of its steps

    def __call__(self, photo: np.ndarray) -> Any:
        """The answer for an (H, W, 3) uint8 RGB photo. Without a task, that is the outputs."""
        start = perf_counter()
        inputs = self._preprocess(photo)
        prepared = perf_counter()
        self.outputs = self._predict([inputs])
        predicted = perf_counter()
        answer = self._decode(self.outputs, size_of(photo)) if self._decode else self.outputs
        self.seconds = {
            "preprocessing": prepared - start,
            "network": predicted - prepared,
            "decoding": perf_counter() - predicted,
        }
        return answer

    def warm_up(self, photo: np.ndarray, outputs: List[np.ndarray]) -> None:
        """Do what only a first frame does, without the network."""
        self._preprocess(photo)
        if self._decode:
            self._decode(outputs, size_of(photo))
