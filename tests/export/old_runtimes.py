"""Running files in the boards' own runtime versions."""

import pickle
import subprocess

import numpy as np

from edgemeter.export.parity import parity_error
from edgemeter.schemas.enums import Precision

SCRIPT = """
import pickle, sys
import numpy as np

def run_onnx(path, inputs):
    import onnxruntime
    assert onnxruntime.__version__ == "1.10.0"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {x.name: array for x, array in zip(session.get_inputs(), inputs)})

def run_tflite(path, inputs):
    import tensorflow as tf
    assert tf.__version__.startswith("2.5.")
    interpreter = tf.lite.Interpreter(path)
    interpreter.allocate_tensors()
    for tensor, x in zip(interpreter.get_input_details(), inputs):
        x = x.transpose(0, 2, 3, 1) if x.ndim == 4 else x
        scale, zero = tensor["quantization"]
        x = np.clip(np.round(x / scale) + zero, -128, 127) if scale else x
        interpreter.set_tensor(tensor["index"], x.astype(tensor["dtype"]))
    interpreter.invoke()
    for tensor in interpreter.get_output_details():
        y, (scale, zero) = interpreter.get_tensor(tensor["index"]), tensor["quantization"]
        y = (y.astype(np.float32) - zero) * scale if scale else y
        yield y.transpose(0, 3, 1, 2) if y.ndim == 4 else y

answers = sys.stdout.buffer
while sys.stdin.buffer.peek(1):
    path, inputs = pickle.load(sys.stdin.buffer)
    run = run_onnx if path.endswith(".onnx") else run_tflite
    try:
        answer = list(run(path, [np.frombuffer(*x[:2]).reshape(x[2]) for x in inputs]))
        answer = [(y.tobytes(), y.dtype.name, y.shape) for y in answer]
    except Exception as error:
        answer = repr(error)
    pickle.dump(answer, answers)
    answers.flush()
"""


class OldRuntimes:
    """One process for each old Python, kept alive because TensorFlow takes seconds to import."""

    def __init__(self, pythons, scratch):
        self.pythons, self.scratch = pythons, scratch
        self.processes = {name: self._start(name) for name in pythons}

    def _start(self, file_format):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([self.pythons[file_format], "-c", SCRIPT], **pipes)

    def run(self, file_format, content, inputs):
        path, process = self.scratch / f"model.{file_format}", self.processes[file_format]
        path.write_bytes(content)
        arrays = [(x.tobytes(), x.dtype.name, x.shape) for x in inputs]
        pickle.dump((str(path), arrays), process.stdin, protocol=4)
        process.stdin.flush()
        try:
            answer = pickle.load(process.stdout)
        except EOFError:
            process.communicate()
            answer, self.processes[file_format] = "the runtime crashed", self._start(file_format)
        assert not isinstance(answer, str), answer
        return [np.frombuffer(data, dtype).reshape(shape) for data, dtype, shape in answer]

    def errors(self, bundle, precisions=tuple(Precision)):
        """Each file's error against the original, by its path in the bundle."""
        errors = {}
        for file in (each for each in bundle.manifest.files if each.precision in precisions):
            sample, content = bundle.sample(file.part), (bundle.folder / file.path).read_bytes()
            outputs = self.run(file.format, content, sample.inputs)
            errors[file.path] = parity_error(outputs, sample.outputs)
        return errors

    def close(self):
        for process in self.processes.values():
            process.communicate()
