"""Runs an engine from `--save-engines` on a Jetson, with nothing but TensorRT and numpy.

    python3 jetson_infer.py model.fp16.engine input.npy output.npy

The input is preprocessed already, in PyTorch's layout. For models with one input and one output,
both float32. Works in Python 3.6, with TensorRT 8 and later.
"""

import ctypes
import os
import platform
import sys

if platform.machine() == "aarch64":  # or numpy 1.19.5 dies with "Illegal instruction"
    os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")

import numpy as np
import tensorrt as trt

TO_GPU, FROM_GPU = 1, 2
try:
    cudart = ctypes.CDLL("libcudart.so")
except OSError:  # not on the library path
    cudart = ctypes.CDLL("/usr/local/cuda/lib64/libcudart.so")


def cuda(function, *arguments):
    status = getattr(cudart, function)(*arguments)
    if status:
        raise RuntimeError(f"{function} failed with CUDA error {status}")


class Model:
    def __init__(self, path):
        self.logger = trt.Logger()
        trt.init_libnvinfer_plugins(self.logger, "")
        self.runtime = trt.Runtime(self.logger)
        with open(path, "rb") as file:
            self.engine = engine = self.runtime.deserialize_cuda_engine(file.read())
        if engine is None:
            raise RuntimeError(f"{path} was built for another GPU or TensorRT version")
        self.context = engine.create_execution_context()
        self.by_name = hasattr(self.context, "execute_async_v3")  # from TensorRT 8.5 on
        if self.by_name:
            names = [engine.get_tensor_name(index) for index in range(2)]
            shapes = [engine.get_tensor_shape(name) for name in names]
        else:
            shapes = [engine.get_binding_shape(index) for index in range(2)]
        self.arrays = [np.empty(tuple(shape), np.float32) for shape in shapes]  # input, output
        self.on_gpu, self.stream = [ctypes.c_void_p(), ctypes.c_void_p()], ctypes.c_void_p()
        cuda("cudaStreamCreate", ctypes.byref(self.stream))
        for index, array in enumerate(self.arrays):
            cuda("cudaMalloc", ctypes.byref(self.on_gpu[index]), ctypes.c_size_t(array.nbytes))
            if self.by_name:
                self.context.set_tensor_address(names[index], self.on_gpu[index].value)

    def __call__(self, image):
        self.arrays[0][...] = image
        self.copy(0, TO_GPU)
        if self.by_name:
            started = self.context.execute_async_v3(self.stream.value)
        else:
            addresses = [each.value for each in self.on_gpu]
            started = self.context.execute_async_v2(addresses, self.stream.value)
        if not started:
            raise RuntimeError("TensorRT could not run the engine")
        self.copy(1, FROM_GPU)
        cuda("cudaStreamSynchronize", self.stream)
        return self.arrays[1].copy()

    def copy(self, index, direction):
        array = self.arrays[index]
        ends = [self.on_gpu[index], ctypes.c_void_p(array.ctypes.data)]
        to, source = ends if direction == TO_GPU else ends[::-1]
        cuda("cudaMemcpyAsync", to, source, ctypes.c_size_t(array.nbytes), direction, self.stream)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    np.save(sys.argv[3], Model(sys.argv[1])(np.load(sys.argv[2])))
