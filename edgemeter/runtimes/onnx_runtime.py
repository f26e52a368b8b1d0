"""ONNX files in onnxruntime, on the CPU."""

from typing import Any, List, Sequence

import numpy as np

from .base import Runner, Version, version_number


class OnnxRunner(Runner):
    @staticmethod
    def version() -> Version:
        import onnxruntime

        return Version(onnxruntime.__version__, version_number(onnxruntime.__version__))

    def __init__(self, path: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.inter_op_num_threads = 1
        self._adjust(options)
        self._session = onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"]
        )
        self._binding = self._session.io_binding()

    def _adjust(self, options: Any) -> None:
        """A subclass's changes to the session's options."""

    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        names = [each.name for each in self._session.get_inputs()]
        if len(names) != len(inputs):
            raise ValueError(f"the file takes {len(names)} inputs, but got {len(inputs)}")
        # The binding points into these arrays, so they must outlive it.
        self._inputs = [np.array(each, order="C") for each in inputs]
        for name, array in zip(names, self._inputs):
            self._binding.bind_cpu_input(name, array)
        for output in self._session.get_outputs():
            self._binding.bind_output(output.name)

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def get_outputs(self) -> List[np.ndarray]:
        # Some versions return views of buffers that the next inference overwrites.
        return [np.array(each) for each in self._binding.copy_outputs_to_cpu()]

    def close(self) -> None:
        del self._binding, self._session
