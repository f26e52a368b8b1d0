"""Running a bundle's files in the boards' own runtime versions."""

import json
import subprocess

import numpy as np

from edgemeter.export.parity import parity_error

SCRIPT = """
import json, sys
import numpy as np

def run_onnx(path, inputs):
    import onnxruntime
    assert onnxruntime.__version__ == "1.10.0"
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {x.name: array for x, array in zip(session.get_inputs(), inputs)})

for path, sample, answer in json.load(sys.stdin):
    arrays = np.load(sample)
    inputs = [arrays[key] for key in arrays.files if key.startswith("input_")]
    np.savez(answer, *run_onnx(path, inputs))
"""


def errors_in(python, bundle, scratch):
    """Each file's error against the original, by its path in the bundle."""
    samples = {part.name: str(bundle.folder / part.sample) for part in bundle.manifest.parts}
    jobs = [
        (str(bundle.folder / file.path), samples[file.part], str(scratch / f"answer{index}.npz"))
        for index, file in enumerate(bundle.manifest.files)
    ]
    subprocess.run([python, "-c", SCRIPT], input=json.dumps(jobs), text=True, check=True)
    return {
        file.path: parity_error(list(np.load(job[2]).values()), bundle.sample(file.part).outputs)
        for file, job in zip(bundle.manifest.files, jobs, strict=True)
    }
