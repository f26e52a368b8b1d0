"""TFLite files on the CPU, in whichever of its three packages the device has."""

import ctypes
import os
import sys
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from typing import Any, Dict, List, Sequence, Tuple, Union

import numpy as np

from .base import Runner, Steps, Version, version_number

LITERT = "ai_edge_litert"
LITERT_FOLLOWS = (2, 17)
TFLITE_RUNTIME = "tflite_runtime"
PACKAGES = (LITERT, TFLITE_RUNTIME, "tensorflow")  # in order of preference
EDGETPU_LIBRARY = "libedgetpu.so.1"

Details = Dict[str, Any]  # the interpreter's description of a tensor


class TfliteRunner(Runner):
    """Runs a TFLite file, given by its path or its content.

    Quantized inputs and outputs are floats to the caller. Layouts are the file's.
    """

    @staticmethod
    def version() -> Version:
        """The version of the installed TFLite package.

        LiteRT's own numbers start again from 1, so it counts as the TFLite that it follows.
        """
        interpreter_module()  # the package alone may import where its binary does not
        text = import_module(_package()).__version__
        number = LITERT_FOLLOWS if _package() == LITERT else version_number(text)
        return Version(f"{text} ({_package()})", number)

    def __init__(self, path: Union[str, bytes], **options: Any) -> None:
        source = {"model_content" if isinstance(path, bytes) else "model_path": path}
        self._interpreter = interpreter_module().Interpreter(
            num_threads=self.threads, **source, **options
        )
        self._inputs: Dict[int, np.ndarray] = {}  # by the tensor's index

    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        tensors = self._interpreter.get_input_details()
        if len(tensors) != len(inputs):
            raise ValueError(f"the file takes {len(tensors)} inputs, but got {len(inputs)}")
        allocated = bool(self._inputs)
        for tensor, array in zip(tensors, inputs):
            if tuple(tensor["shape"]) != array.shape:
                self._interpreter.resize_tensor_input(tensor["index"], array.shape, strict=True)
                allocated = False
        if not allocated:
            self._interpreter.allocate_tensors()
        self._inputs = {
            tensor["index"]: _quantized(array, tensor) for tensor, array in zip(tensors, inputs)
        }
        self.restore_inputs()

    def restore_inputs(self) -> None:
        for index, array in self._inputs.items():
            self._interpreter.set_tensor(index, array)

    def run(self) -> None:
        self._interpreter.invoke()

    def get_outputs(self) -> List[np.ndarray]:
        return [
            _dequantized(self._interpreter.get_tensor(tensor["index"]), tensor)
            for tensor in self._interpreter.get_output_details()
        ]

    def close(self) -> None:
        del self._interpreter


@lru_cache(maxsize=None)
def _package() -> str:
    """The one TFLite package of this process, since two may refuse to load side by side."""
    installed = list(filter(find_spec, PACKAGES))
    if not installed:
        raise ImportError(f"none of {', '.join(PACKAGES)} is installed")
    if LITERT in sys.modules:  # as on the host, which exports with it
        return LITERT
    wheels = os.environ.get("EDGEMETER_PACKAGES")  # the folder of those that the host sent
    brought = [name for name in installed if wheels and name in os.listdir(wheels)]
    # libedgetpu comes with a tflite_runtime to match, and crashes in other versions of TFLite.
    if not brought and TFLITE_RUNTIME in installed and _has_edgetpu_library():
        return TFLITE_RUNTIME
    return (brought or installed)[0]


def _has_edgetpu_library() -> bool:
    try:
        ctypes.CDLL(EDGETPU_LIBRARY)
    except OSError:
        return False
    return True


def interpreter_module() -> Any:
    """The module that holds `Interpreter`."""
    if _package() == "tensorflow":
        return import_module("tensorflow").lite
    return import_module(_package() + ".interpreter")


def _scale_of(tensor: Details) -> float:
    """The tensor's quantization scale, or 0 if it is not quantized."""
    return tensor["quantization"][0] if np.issubdtype(tensor["dtype"], np.integer) else 0


def _quantized(array: np.ndarray, tensor: Details) -> np.ndarray:
    if not _scale_of(tensor) or array.dtype.kind != "f":
        return np.asarray(array, order="C")
    limits = np.iinfo(tensor["dtype"])
    steps = np.asarray(array / _scale_of(tensor))
    np.rint(steps, out=steps)
    steps += tensor["quantization"][1]
    return np.asarray(steps.clip(limits.min, limits.max, out=steps), tensor["dtype"], order="C")


def _dequantized(array: np.ndarray, tensor: Details) -> np.ndarray:
    if not _scale_of(tensor):
        return np.asarray(array)
    values = np.array(array, np.float32)
    values -= tensor["quantization"][1]
    values *= _scale_of(tensor)
    return values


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
            reads = list(zip(reads, (tensor["index"] for tensor in piece.get_input_details())))
            makes = list(zip(makes, (tensor["index"] for tensor in piece.get_output_details())))
            self._pieces.append((piece, self._steps.setdefault(name, []), reads, makes))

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
