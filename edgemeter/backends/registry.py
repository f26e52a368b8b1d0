"""The backends, by the names that `--runtime` takes."""

from edgemeter.backends.base import Backend
from edgemeter.backends.eager_torch import EagerTorch
from edgemeter.backends.edgetpu import EdgeTpu
from edgemeter.backends.ncnn import Ncnn
from edgemeter.backends.onnxruntime import OnnxRuntime
from edgemeter.backends.tensorrt import TensorRt
from edgemeter.backends.tflite import Tflite

REFERENCE = EagerTorch()
# Those that run exported files. A device is asked for each of them unless runtimes are named.
FILE_BACKENDS = {
    each.name: each for each in (OnnxRuntime(), Tflite(), Ncnn(), EdgeTpu(), TensorRt())
}
BACKENDS: dict[str, Backend] = FILE_BACKENDS | {REFERENCE.name: REFERENCE}
