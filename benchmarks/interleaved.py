"""What the benchmark scripts share: timing several callables in turn on one core."""

import os
import statistics
import time
from collections.abc import Callable, Mapping

import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def pin_to_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def race(candidates: Mapping[str, Callable[[], object]], rounds: int = 40) -> dict[str, float]:
    """Median milliseconds of each. Every round runs each once untimed, then three times."""
    samples = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, run in candidates.items():
            run()
            for _ in range(3):
                start = time.perf_counter()
                run()
                samples[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(times) for name, times in samples.items()}


def onnx_runner(path, array):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: array}
    return lambda: session.run(None, feed)


def print_row(*cells) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def print_header(*cells) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def tflite_runner(path, array, xnnpack=True):
    """`array` is NCHW. As in onnx_runner, handing over the input and output is inside the clock."""
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (given,), returned = interpreter.get_input_details(), interpreter.get_output_details()[0]
    scale, zero = given["quantization"]
    array = (array / scale + zero).round().clip(-128, 127) if scale else array
    array = array.transpose(0, 2, 3, 1).astype(given["dtype"], order="C")

    def run():
        interpreter.set_tensor(given["index"], array)
        interpreter.invoke()
        return interpreter.get_tensor(returned["index"])

    return run
