"""Runs the agent and a Coral's files on aarch64 under qemu-user, and compares their outputs.

python -m benchmarks.arm.outputs [BUNDLE] [--photos FOLDER]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import edgemeter
from edgemeter.backends.tflite.backend import TFLITE
from edgemeter.devices.agent import start_agent
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.devices.probe import read_facts
from edgemeter.options.sampling import Timeouts
from edgemeter.schemas.bundle import Bundle
from edgemeter.tasks.calibration import open_calibration

# Of the output's range. The integer kernels of Arm and x86 round differently.
LIMITS = {"fp32": 1e-4, "int8": 0.05, "mixed": 0.05}
# In a whole quantized model those roundings grow until two runtimes differ as much as each does
# from float32, on x86 too. So it is held to its loss against float32, on photos.
MAX_LOSS_RATIO = 1.5
PHOTOS = 4


def outputs_of(agent, path, inputs):
    return agent.infer(agent.load(TFLITE.runner, agent.upload(path), path.name), inputs)[0]


def share_of_range(actual, expected):
    return max(np.abs(a - b).max() / np.ptp(b) for a, b in zip(actual, expected, strict=True))


def loses_no_more(bundle, file, photos, arm, host):
    frames = open_calibration(photos, bundle.manifest.task, bundle.sample("total").inputs)
    inputs = [in_layout(frames[index](), file.inputs) for index in range(PHOTOS)]

    def outputs(agent, path):
        return np.stack([outputs_of(agent, bundle.folder / path, feed)[0] for feed in inputs])

    exact = outputs(host, "model.fp32.tflite")
    there, here = (
        np.linalg.norm(outputs(agent, file.path) - exact) / np.linalg.norm(exact)
        for agent in (arm, host)
    )
    agrees = there <= MAX_LOSS_RATIO * here
    print(f"{file.path:26} loses {there:.2%}, here {here:.2%}: {'ok' if agrees else 'WRONG'}")
    return agrees


def compare(bundle, photos):
    """float32 files against PyTorch, and quantized blocks against the same file on this machine."""
    agreed = []
    with (
        start_agent(
            DeviceSpec("arm", "emulated:coral", timeouts=Timeouts().under_emulation())
        ) as arm,
        start_agent(DeviceSpec("host", "local")) as host,
    ):
        facts = read_facts(arm, [TFLITE])
        print(facts.machine, "Python", facts.python, facts.runtimes)
        agreed.append(facts.machine == "aarch64")
        for file in bundle.manifest.files:
            if file.format != "tflite":
                continue
            if file.part == "total" and file.precision != "fp32":
                if photos is None:
                    sys.exit(f"{file.path} is quantized, and is compared on photos. Add --photos.")
                agreed.append(loses_no_more(bundle, file, photos, arm, host))
                continue
            sample, path = bundle.sample(file.part), bundle.folder / file.path
            inputs = in_layout(sample.inputs, file.inputs)
            if file.precision == "fp32":
                against, expected = "PyTorch", in_layout(sample.outputs, file.outputs)
            else:
                against, expected = "this machine", outputs_of(host, path, inputs)
            error = share_of_range(outputs_of(arm, path, inputs), expected)
            agreed.append(error <= LIMITS[file.precision])
            print(f"{file.path:26} {error:.1e} from {against}: {'ok' if agreed[-1] else 'WRONG'}")
    return len(agreed) > 1 and all(agreed)


def in_layout(arrays, tensors):
    return [
        np.ascontiguousarray(array.transpose(0, 2, 3, 1)) if tensor.layout == "nhwc" else array
        for array, tensor in zip(arrays, tensors, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", nargs="?", type=Path, help="for coral; default: meter-xxs")
    parser.add_argument("--photos", type=Path, help="for a bundle with quantized files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.bundle
        if folder is None:
            folder = Path(scratch) / "bundle"
            edgemeter.export_model("meter-xxs", folder, target="coral")
        sys.exit(0 if compare(Bundle.open(folder), arguments.photos) else 1)


if __name__ == "__main__":
    main()
