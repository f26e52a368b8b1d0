"""ncnn files, on the CPU."""

from importlib import import_module
from time import perf_counter
from typing import Any, List, Sequence, Tuple

import numpy as np

from .base import Runner, Steps, Version

MAX_RANK = 4


def mat_shape(shape: Sequence[int]) -> Tuple[int, ...]:
    """The shape in ncnn of an input or output: without a batch of 1, and with one to four axes."""
    lengths = tuple(shape[1:] if len(shape) > 1 and shape[0] == 1 else shape)
    if len(lengths) > MAX_RANK:
        return (int(np.prod(lengths[: 1 - MAX_RANK])), *lengths[1 - MAX_RANK :])
    return lengths or (1,)


class NcnnRunner(Runner):
    """Runs a .param file with its `weights`. Inputs and outputs are float32, in `mat_shape`.

    With `half`, it stores and computes in float16 where the core can.
    """

    @staticmethod
    def version() -> Version:
        """The version, whose number is its date."""
        ncnn = import_module("ncnn")
        number = (int(ncnn.__version__.rpartition(".")[2]),)
        return Version(ncnn.__version__, number, has_fp16=bool(ncnn.cpu_support_arm_asimdhp()))

    def __init__(self, path: str, weights: str = "", half: bool = False) -> None:
        self._ncnn = import_module("ncnn")
        self._net = net = self._ncnn.Net()
        net.opt.num_threads = self.threads
        net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = half
        if net.load_param(path) or net.load_model(weights or path):
            raise ValueError("ncnn cannot read its layers or its weights")
        self._sources = net.input_names()
        self._results = [name for name in net.output_names() if name not in self._sources]
        self._outputs: List[Any] = []

    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        if len(self._sources) != len(inputs):
            raise ValueError(f"the file takes {len(self._sources)} inputs, but got {len(inputs)}")
        arrays = [np.ascontiguousarray(x, np.float32).reshape(mat_shape(x.shape)) for x in inputs]
        # A clone owns its memory, and aligns each channel as the kernels expect.
        self._inputs = [self._ncnn.Mat(array).clone() for array in arrays]

    def run(self) -> None:
        with self._net.create_extractor() as extractor:
            for name, mat in zip(self._sources, self._inputs):
                extractor.input(name, mat)
            self._outputs = [extractor.extract(name) for name in self._results]

    def get_outputs(self) -> List[np.ndarray]:
        for name, (status, _) in zip(self._results, self._outputs):
            if status:
                raise RuntimeError(f"ncnn could not compute {name} (error {status})")
        # A detector's last layer may find nothing, and converting an empty Mat aborts.
        return [
            np.zeros(0, np.float32) if mat.empty() else np.array(mat) for _, mat in self._outputs
        ]

    def close(self) -> None:
        self._outputs = []
        self._net.clear()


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
