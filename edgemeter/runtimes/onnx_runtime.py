"""ONNX files in onnxruntime, on the CPU."""

import json
import os
import platform
import tempfile
from collections import defaultdict
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Dict, List, Sequence, Union

import numpy as np

from .base import Runner, Steps, Version, version_number

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or new versions report each session

FREE = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")  # operators that compute nothing
# On Arm with cores offline, onnxruntime before 1.27 indexes past its table of cores (its issue
# 24092). The wheels of these versions check their indices, and so abort the process.
NEED_ALL_CORES = [(1, minor) for minor in range(21, 27)]


class OnnxRunner(Runner):
    """Runs an ONNX file, given by its path or its content."""

    @staticmethod
    def version() -> Version:
        _refuse_if_it_would_abort()
        import onnxruntime

        return Version(onnxruntime.__version__, version_number(onnxruntime.__version__))

    def __init__(self, path: Union[str, bytes], optimize: bool = True) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors arrive as exceptions
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._adjust(options)
        self._session = onnxruntime.InferenceSession(
            path, options, providers=["CPUExecutionProvider"]
        )
        self._binding = self._session.io_binding()
        self._names = [tensor.name for tensor in self._session.get_inputs()]

    def _adjust(self, options: Any) -> None:
        """A subclass's changes to the session's options."""

    def predict(self, inputs: Sequence[np.ndarray]) -> List[np.ndarray]:
        return self._session.run(None, self._by_name(inputs))

    def _by_name(self, inputs: Sequence[np.ndarray]) -> Dict[str, np.ndarray]:
        if len(self._names) != len(inputs):
            raise ValueError(f"the file takes {len(self._names)} inputs, but got {len(inputs)}")
        return {name: np.asarray(array, order="C") for name, array in zip(self._names, inputs)}

    def set_inputs(self, inputs: Sequence[np.ndarray]) -> None:
        # The binding points into these arrays, so they must outlive it.
        self._inputs = self._by_name([np.array(array) for array in inputs])
        for name, array in self._inputs.items():
            self._binding.bind_cpu_input(name, array)
        for output in self._session.get_outputs():
            self._binding.bind_output(output.name)

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def get_outputs(self) -> List[np.ndarray]:
        # Some versions return views of buffers that the next inference overwrites.
        return [np.array(output) for output in self._binding.copy_outputs_to_cpu()]

    def close(self) -> None:
        del self._binding, self._session


def _refuse_if_it_would_abort() -> None:
    """Raise if importing onnxruntime would end this process, and all other runtimes with it."""
    package = find_spec("onnxruntime") if platform.machine() == "aarch64" else None
    if not package or not package.origin:
        return
    cpus = Path(os.environ.get("EDGEMETER_SYSFS_ROOT") or "/", "sys/devices/system/cpu")
    with suppress(OSError):  # a system may hide its cores
        online, present = ((cpus / name).read_text().strip() for name in ("online", "present"))
        wheels = Path(package.origin).parents[1].glob("onnxruntime-*.dist-info")
        version = max((version_number(wheel.name) for wheel in wheels), default=())
        if online != present and version in NEED_ALL_CORES:
            raise RuntimeError(
                f"onnxruntime 1.{version[1]} aborts on Arm when cores are switched off, and only "
                f"{online} of cores {present} are on. Choose a power mode with all cores, or a "
                "version outside 1.21 to 1.26, as --bring onnxruntime does"
            )


class OnnxProfiler(OnnxRunner):
    """Reads onnxruntime's own profile. A step is named "<operator> <node>"."""

    def _adjust(self, options: Any) -> None:
        self._folder = tempfile.TemporaryDirectory()
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(self._folder.name, "profile")

    def steps(self) -> Steps:
        steps: Steps = defaultdict(list)
        with self._folder, open(self._session.end_profiling(), encoding="utf-8") as file:
            for event in json.load(file):
                node, is_kernel, _ = event["name"].rpartition("_kernel_time")
                if is_kernel:
                    steps[f"{event['args']['op_name']} {node}"].append(event["dur"] / 1e6)
        # The profiler's own work falls inside each step. Steps that compute nothing show its cost.
        idle = [
            seconds for name, runs in steps.items() if name.split()[0] in FREE for seconds in runs
        ]
        cost = float(np.median(idle)) if idle else 0
        return {name: [seconds - cost for seconds in runs] for name, runs in steps.items()}
