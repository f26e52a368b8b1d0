"""Running a TFLite file on the host, with inputs and outputs as PyTorch has them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from edgemeter.export.graph.qparams import QuantParams


@contextmanager
def _without_native_stderr() -> Iterator[None]:
    """Silence stderr in the block: LiteRT announces its delegate from C++, with no switch."""
    with open(os.dup(2), "wb") as saved, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 2)


def open_tflite(content: bytes) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """A function that runs the file on unquantized arrays in PyTorch's layout."""
    with _without_native_stderr():
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.allocate_tensors()

    def run(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        for tensor, array in zip(interpreter.get_input_details(), inputs, strict=True):
            array = array.transpose(0, 2, 3, 1) if array.ndim == 4 else array
            if qparams := _qparams(tensor):
                array = qparams.encode(array)
            interpreter.set_tensor(tensor["index"], array.astype(tensor["dtype"]))
        interpreter.invoke()
        outputs = []
        for tensor in interpreter.get_output_details():
            array, qparams = interpreter.get_tensor(tensor["index"]), _qparams(tensor)
            array = qparams.decode(array) if qparams else array
            outputs.append(array.transpose(0, 3, 1, 2) if array.ndim == 4 else array)
        return outputs

    return run


def _qparams(tensor: dict[str, Any]) -> QuantParams | None:
    scale, zero_point = tensor["quantization"]
    return QuantParams(scale, zero_point) if scale else None
