"""Stands in for pycuda, on the stand-in libcudart."""

from ctypes import CDLL, byref, c_size_t, c_void_p

import numpy as np

cudart = CDLL("libcudart.so")
pagelocked_empty = np.empty


def _check(status):
    if status:
        raise RuntimeError("invalid argument")


class Stream:
    def __init__(self):
        self.pointer = c_void_p()
        _check(cudart.cudaStreamCreate(byref(self.pointer)))
        self.handle = self.pointer.value

    def synchronize(self):
        _check(cudart.cudaStreamSynchronize(self.pointer))


class mem_alloc:
    def __init__(self, size):
        self.pointer = c_void_p()
        _check(cudart.cudaMalloc(byref(self.pointer), c_size_t(size)))

    def __int__(self):
        return self.pointer.value

    def free(self):
        _check(cudart.cudaFree(self.pointer))


def memcpy_htod_async(device, host, stream):
    ends = device.pointer, c_void_p(host.ctypes.data)
    _check(cudart.cudaMemcpyAsync(*ends, c_size_t(host.nbytes), 1, stream.pointer))


def memcpy_dtoh_async(host, device, stream):
    ends = c_void_p(host.ctypes.data), device.pointer
    _check(cudart.cudaMemcpyAsync(*ends, c_size_t(host.nbytes), 2, stream.pointer))
