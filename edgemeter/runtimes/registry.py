"""The runtimes, by the names that `--runtime` takes."""

from typing import Dict, Type

from .base import Runner
from .eager_torch import TorchRunner
from .edgetpu import EdgeTpuRunner
from .onnx_runtime import OnnxRunner
from .tensor_rt import TensorRtRunner
from .tflite import TfliteRunner

TORCH = "torch"
TENSORRT = "tensorrt"
RUNNERS: Dict[str, Type[Runner]] = {
    "onnxruntime": OnnxRunner,
    "tflite": TfliteRunner,
    "edgetpu": EdgeTpuRunner,
    TENSORRT: TensorRtRunner,
    TORCH: TorchRunner,
}
# Those that run a bundle's files, and are tried without being named.
FILE_RUNTIMES = [name for name, runner in RUNNERS.items() if runner.FORMAT]
