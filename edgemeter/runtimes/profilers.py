"""Runners that also clock each step of an inference. `steps` gives every run's seconds."""

import json
import os
import tempfile
from collections import defaultdict
from importlib import import_module
from time import perf_counter
from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from .ncnn import NcnnRunner
from .onnx_runtime import OnnxRunner
from .tensor_rt import TensorRtRunner
from .tflite import TfliteRunner, interpreter_module

Steps = Dict[str, List[float]]
FREE = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


class OnnxProfiler(OnnxRunner):
    """Reads onnxruntime's own profile. A step is named "<operator> <node>"."""

    def _adjust(self, options: Any) -> None:
        self._folder = tempfile.TemporaryDirectory()
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(self._folder.name, "profile")

    def steps(self) -> Steps:
        found: Steps = defaultdict(list)
        with self._folder, open(self._session.end_profiling(), encoding="utf-8") as file:
            for event in json.load(file):
                node, is_kernel, _ = event["name"].rpartition("_kernel_time")
                if is_kernel:
                    found[f"{event['args']['op_name']} {node}"].append(event["dur"] / 1e6)
        # The profiler's own work falls inside each step. Steps that compute nothing show its cost.
        idle = [x for name, each in found.items() if name.split()[0] in FREE for x in each]
        cost = float(np.median(idle)) if idle else 0
        return {name: [x - cost for x in each] for name, each in found.items()}


class NcnnProfiler(NcnnRunner):
    """Asks one inference for one blob after another, so that each step computes only its part."""

    def __init__(self, path: str, blobs: Sequence[str], **options: Any) -> None:
        super().__init__(path, **options)
        self._steps: Steps = {name: [] for name in blobs}

    def run(self) -> None:
        with self._net.create_extractor() as extractor:
            for name, mat in zip(self._sources, self._inputs):
                extractor.input(name, mat)
            for name, seconds in self._steps.items():
                # Handing a blob over copies it. Asking again takes that alone.
                start = perf_counter()
                extractor.extract(name, type=1)
                middle = perf_counter()
                extractor.extract(name, type=1)
                seconds.append(2 * middle - start - perf_counter())

    def steps(self) -> Steps:
        return self._steps


class TfliteProfiler(TfliteRunner):
    """Runs consecutive pieces of a file, each on what the earlier ones have just made.

    A piece is its name, its file, and the numbers in the whole file of its inputs and outputs.
    """

    def __init__(self, path: str, pieces: Sequence[Any], inputs: Sequence[int]) -> None:
        super().__init__(path)
        self._numbers = inputs
        self._pieces: List[Tuple[Any, ...]] = []
        self._steps: Steps = {}
        for name, file, reads, makes in pieces:
            piece = interpreter_module().Interpreter(model_path=file, num_threads=self.threads)
            piece.allocate_tensors()
            ends = piece.get_input_details(), piece.get_output_details()
            own = [list(zip(x, (y["index"] for y in end))) for x, end in zip((reads, makes), ends)]
            self._pieces.append((piece, self._steps.setdefault(name, []), *own))

    def run(self) -> None:
        known = dict(zip(self._numbers, self._inputs.values()))
        for piece, seconds, reads, makes in self._pieces:
            for number, index in reads:
                piece.set_tensor(index, known[number])
            for _, index in makes:  # the whole model writes to memory that it has just used
                piece.tensor(index)().fill(0)
            start = perf_counter()
            piece.invoke()
            seconds.append(perf_counter() - start)
            known.update((number, piece.tensor(index)()) for number, index in makes)

    def get_outputs(self) -> List[np.ndarray]:
        return []

    def steps(self) -> Steps:
        return self._steps


class TensorRtProfiler(TensorRtRunner):
    """Collects what TensorRT's own profiler says of each layer of the engine."""

    def __init__(self, path: str, **options: Any) -> None:
        super().__init__(path, **options)
        trt = import_module("tensorrt")
        steps: Steps = defaultdict(list)

        class Profiler(trt.IProfiler):  # type: ignore[name-defined]
            def report_layer_time(self, layer_name: str, ms: float) -> None:
                steps[layer_name].append(ms / 1000)

        self._steps, self._profiler = steps, Profiler()
        self._context.profiler = self._profiler

    def run(self) -> None:
        for buffer in self._inputs:
            self._gpu.upload(buffer)
        self._gpu.wait()
        self._context.execute_v2(self._addresses)  # 8.0 profiles only a call that waits

    def steps(self) -> Steps:
        return self._steps
