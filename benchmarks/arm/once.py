"""Runs on an emulated board: counts one warm inference of a file, and prints its work as JSON.

once.py FILE SAMPLE.npz OUTPUT.npy [half]
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

COUNTERS = Path(__file__).parents[2] / "edgemeter" / "device_agents" / "counters.py"
HALF = "half" in sys.argv[4:]
LAZY = ("onnx", "tflite")  # the others prepare all that they need as they load


def open_onnx(path, x):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed), lambda outputs: outputs[0]


def open_tflite(path, x):
    try:
        from tflite_runtime.interpreter import Interpreter
    except ImportError:
        from ai_edge_litert.interpreter import Interpreter

    net = Interpreter(path, num_threads=1)
    net.allocate_tensors()
    given, returned = net.get_input_details()[0], net.get_output_details()[0]
    is_moved = tuple(given["shape"]) != x.shape or x.ndim == 4  # to channels last
    x, (scale, zero) = np.moveaxis(x, 1, -1) if is_moved else x, given["quantization"]
    x = ((x / scale + zero).round().clip(-128, 127) if scale else x).astype(given["dtype"], "C")

    def output(_):
        y, (scale, zero) = net.get_tensor(returned["index"]), returned["quantization"]
        y = (y.astype("f") - zero) * (scale or 1)
        return np.moveaxis(y, -1, 1) if is_moved and y.ndim == x.ndim else y

    return lambda: (net.set_tensor(given["index"], x), net.invoke()), output


def open_param(path, x):
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = HALF
    if net.load_param(path) or net.load_model(path.removesuffix("param") + "bin"):
        sys.exit("ncnn cannot load it")
    mat, source, result = ncnn.Mat(x[0]).clone(), net.input_names()[0], net.output_names()[0]

    def run():
        with net.create_extractor() as extractor:
            extractor.input(source, mat)
            return extractor.extract(result)[1]

    return run, np.array


def open_mnn(path, x):
    import MNN

    net = MNN.Interpreter(path)
    session = net.createSession({"numThread": 1, "precision": "low" if HALF else "high"})
    layout = MNN.Halide_Type_Float, MNN.Tensor_DimensionType_Caffe
    source, given = net.getSessionInput(session), MNN.Tensor(x.shape, layout[0], x, layout[1])

    def output(_):
        result = net.getSessionOutput(session)
        copy = MNN.Tensor(result.getShape(), *layout)
        result.copyToHostTensor(copy)
        return np.array(copy.getData(), "f")

    return lambda: (source.copyFrom(given), net.runSession(session)), output


def main(path, sample, output_path, *_):
    x, suffix = np.ascontiguousarray(np.load(sample)["input_0"]), path.rpartition(".")[2]
    run, output = globals()["open_" + suffix](path, x)
    if suffix in LAZY:
        run()
    results = []
    work = runpy.run_path(str(COUNTERS))["count"](lambda: results.append(run()))
    np.save(output_path, output(results[0]))
    print(json.dumps(work))


if __name__ == "__main__":
    main(*sys.argv[1:])
