"""Stands in for TensorRT $STANDIN_TENSORRT, with only the names that this version has.

Engines compute real results when their stream is waited for, and list their tensors in reverse.
Each build is a line in $STANDIN_BUILDS. The parser refuses the operator $STANDIN_REFUSE.
"""

import ctypes
import json
import os
import pickle
import subprocess
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = os.environ["STANDIN_TENSORRT"]
VERSION = tuple(map(int, __version__.split(".")[:2]))
OLD, WEAK = VERSION < (10, 0), VERSION < (11, 0)
IDENTITY = (__version__, os.environ.get("STANDIN_GPU"))
cudart = ctypes.CDLL("libcudart.so")


def _enum(name, **members):
    return IntEnum(name, [(x, i) for i, x in enumerate(x for x in members if members[x])])


NetworkDefinitionCreationFlag = _enum("Creation", EXPLICIT_BATCH=WEAK, STRONGLY_TYPED=not OLD)
BuilderFlag = _enum(
    "BuilderFlag",
    FP16=WEAK,
    TF32=True,
    STRICT_TYPES=OLD,
    OBEY_PRECISION_CONSTRAINTS=WEAK and VERSION >= (8, 2),
)
DataType = _enum("DataType", FLOAT=True, HALF=True, INT32=True, BOOL=True, INT64=not OLD)
float32 = DataType.FLOAT
TYPES = {"float32": "FLOAT", "float16": "HALF", "int32": "INT32", "int64": "INT64", "bool": "BOOL"}
if not OLD:
    MemoryPoolType = _enum("MemoryPoolType", WORKSPACE=True)
    TensorIOMode = _enum("TensorIOMode", NONE=True, INPUT=True, OUTPUT=True)


@lru_cache(maxsize=None)  # noqa: UP033
def _kernels():
    command = [os.environ["STANDIN_HOST_PYTHON"], "-E"]
    command.append(str(Path(__file__).parents[1] / "tensorrt_kernels.py"))
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _call(function, *arguments):
    pickle.dump((function, arguments), _kernels().stdin, protocol=3)
    _kernels().stdin.flush()
    return pickle.load(_kernels().stdout)


def _held_as(dtype):
    return "int32" if OLD and dtype == "int64" else dtype


def _tensor(name, shape, dtype):
    return SimpleNamespace(name=name, shape=shape, dtype=DataType[TYPES[_held_as(dtype)]])


class ILogger:
    Severity = _enum("Severity", INTERNAL_ERROR=True, ERROR=True, WARNING=True, INFO=True)


class Logger(ILogger):
    def log(self, severity, message):
        pass


def init_libnvinfer_plugins(logger, namespace):
    return True


class _Layer:
    __slots__ = ("name", "num_outputs", "outputs", "typed", *(["precision"] if WEAK else []))

    def __init__(self, name, outputs):
        self.name, self.num_outputs, self.typed = name, len(outputs), {}
        self.outputs = [_tensor(*each) for each in outputs]

    def get_output(self, index):
        return self.outputs[index]

    if WEAK:

        def set_output_type(self, index, dtype):
            self.typed[index] = dtype


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._errors, self.num_errors = network, [], 0

    def parse(self, content):
        network = self._network
        inputs, outputs, nodes = _call("describe", content)
        for index, (_, operator, _) in enumerate(nodes):
            if operator == os.environ.get("STANDIN_REFUSE"):
                why = f"No importer registered for op: {operator}"
                self._errors = [SimpleNamespace(node=lambda at=index: at, desc=lambda x=why: x)]
                self.num_errors = 1
                return False
        network.file = content, inputs, outputs
        network.layers = [_Layer(name, results) for name, _, results in nodes]
        network.num_layers, network.get_layer = len(nodes), network.layers.__getitem__
        network.num_inputs, network.get_input = len(inputs), lambda i: _tensor(*inputs[i])
        return True

    def get_error(self, index):
        return self._errors[index]


class _Config:
    __slots__ = ("_cache", "_flags", "max_workspace_size" if OLD else "_workspace")

    def __init__(self):
        self._flags, self._cache = {BuilderFlag.TF32}, None

    def set_flag(self, flag):
        self._flags.add(BuilderFlag(flag))

    def clear_flag(self, flag):
        self._flags.discard(flag)

    def create_timing_cache(self, serialized):
        cache = SimpleNamespace(builds=len(serialized))
        cache.serialize = lambda: memoryview(b"." * cache.builds)
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True

    def get_timing_cache(self):
        return self._cache

    if not OLD:

        def set_memory_pool_limit(self, pool, size):
            self._workspace = size


class Builder:
    create_builder_config = _Config

    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags=0):
        if OLD and flags != 1:
            raise RuntimeError("the ONNX parser needs an explicit batch")
        return SimpleNamespace()

    def build_serialized_network(self, network, config):
        if os.environ.get("STANDIN_FULL"):
            self._logger.log(ILogger.Severity.ERROR, "Cuda Runtime (out of memory)")
            return None
        content, inputs, outputs = network.file
        flags = sorted(flag.name for flag in config._flags)
        obeys = "STRICT_TYPES" in flags or "OBEY_PRECISION_CONSTRAINTS" in flags
        halved = set()
        for layer in network.layers if "FP16" in flags else ():
            if not (obeys and getattr(layer, "precision", None) == layer.typed.get(0) == float32):
                halved.update(each.name for each in layer.outputs if each.dtype == float32)
        workspace = getattr(config, "max_workspace_size" if OLD else "_workspace", 0)
        with open(os.environ["STANDIN_BUILDS"], "a") as log:
            build = {"flags": flags, "workspace": workspace, "timed_before": config._cache.builds}
            print(json.dumps(build), file=log)
        config._cache.builds += 1
        plan = IDENTITY, _call("narrowed", content, halved), inputs, outputs
        return memoryview(pickle.dumps(plan, protocol=3))


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        try:
            identity, *parts = pickle.loads(plan)
        except (pickle.UnpicklingError, EOFError):
            return None
        return _Engine(*parts) if identity == IDENTITY else None


class _Engine:
    def __init__(self, content, inputs, outputs):
        self._content = content
        self._inputs, self._outputs = (
            [(name, shape, _held_as(dtype), dtype) for name, shape, dtype in each]
            for each in (inputs, outputs)
        )
        listed = [_tensor(*each) for each in (*inputs[::-1], *outputs[::-1])]
        self._names = [each.name for each in listed]
        named = {each.name: each for each in listed}
        if OLD:
            self.num_bindings, self.get_binding_name = len(listed), self._names.__getitem__
            self.binding_is_input = lambda index: index < len(inputs)
            self.get_binding_shape = lambda index: listed[index].shape
            self.get_binding_dtype = lambda index: listed[index].dtype
        else:
            self.num_io_tensors, self.get_tensor_name = len(listed), self._names.__getitem__
            self.get_tensor_mode = lambda name: TensorIOMode[
                "INPUT" if self._names.index(name) < len(inputs) else "OUTPUT"
            ]
            self.get_tensor_shape = lambda name: named[name].shape
            self.get_tensor_dtype = lambda name: named[name].dtype

    def create_execution_context(self):
        return _Context(self)


def _size(tensor):
    return int(np.prod(tensor[1])) * np.dtype(tensor[2]).itemsize


class _Context:
    def __init__(self, engine):
        self._engine, self._at = engine, {}
        self._kernel = ctypes.CFUNCTYPE(None)(self._compute)

    def _compute(self):
        engine, at = self._engine, self._at
        inputs = [(each, ctypes.string_at(at[each[0]], _size(each))) for each in engine._inputs]
        results = _call("compute", engine._content, inputs, engine._outputs)
        for index, result in enumerate(results):
            ctypes.memmove(at[engine._outputs[index][0]], result, len(result))

    def _launch(self, stream):
        for each in self._engine._inputs + self._engine._outputs:
            address = ctypes.c_void_p(self._at.get(each[0]))
            if not cudart.standinOnDevice(address, ctypes.c_size_t(_size(each))):
                return False
        return not cudart.standinLaunch(self._kernel, ctypes.c_void_p(stream))

    if OLD:

        def execute_async_v2(self, bindings, stream_handle):
            self._at = {name: bindings[i] for i, name in enumerate(self._engine._names)}
            return self._launch(stream_handle)

    else:

        def set_tensor_address(self, name, memory):
            self._at[name] = memory
            return True

        def execute_async_v3(self, stream_handle):
            return self._launch(stream_handle)
