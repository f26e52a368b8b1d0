"""Runs the agent and a Coral's files on aarch64 under qemu-user, and compares their outputs.

    python benchmarks/aarch64.py [BUNDLE] [--photos FOLDER]

For correctness only: an emulator's times mean nothing. Needs Debian or a relative with apt, and
installs nothing: qemu, Debian's arm64 Python and the wheels are unpacked into .standins/aarch64.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import edgemeter
from edgemeter.backends.tflite import Tflite
from edgemeter.devices.board.probe import read_facts
from edgemeter.devices.link.agent import start_agent
from edgemeter.devices.link.inventory import DeviceSpec
from edgemeter.schemas.bundle import Bundle
from edgemeter.tasks.calibration import open_calibration

HOME = Path(__file__).resolve().parents[1] / ".standins" / "aarch64"
WHEELS = ("tflite-runtime", "numpy<2")
# Of the output's range. The integer kernels of Arm and x86 round differently.
LIMITS = {"fp32": 1e-4, "int8": 0.05, "mixed": 0.05}
# In a whole quantized model those roundings grow until two runtimes differ as much as each does
# from float32, on x86 too. So it is held to its loss against float32, on photos.
MAX_LOSS_RATIO = 1.5
PHOTOS = 4


def unpack_debian(architecture, packages, root, *, with_dependencies):
    """Through a private apt state, so that this machine's packages stay as they are."""
    state = HOME / f"apt-{architecture}"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Cache::archives": state / "archives",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    subprocess.run([*apt, "update"], check=False)  # a third party's source may lack arm64
    fetch = ["install", "-dy", "--no-install-recommends"] if with_dependencies else ["download"]
    subprocess.run([*apt, *fetch, *packages], cwd=state / "archives", check=True)
    for package in (state / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)


def emulated_python():
    launcher, root, site = HOME / "python", HOME / "root", HOME / "site"
    if launcher.exists():
        return launcher
    own = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    unpack_debian(own, ["qemu-user-static"], HOME / "qemu", with_dependencies=False)
    unpack_debian("arm64", ["python3", "libstdc++6"], root, with_dependencies=True)
    python = (root / "usr/bin/python3").resolve()
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_34")]
    version = f"--python-version={python.name.removeprefix('python')}"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--no-compile"]
    subprocess.run([*pip, "--upgrade", version, *platforms, "-t", site, *WHEELS], check=True)
    # Python believes that it is the launcher, so the agent's own exec is emulated too.
    qemu = [HOME / "qemu/usr/bin/qemu-aarch64-static", "-cpu", "cortex-a53", "-L", root]
    command = ["env", f"PYTHONHOME={root}/usr", f"PYTHONPATH={site}", *qemu, "-0", launcher, python]
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
    return launcher


def outputs_of(agent, path, inputs):
    return agent.infer(agent.load(Tflite.runner, agent.upload(path), path.name), inputs)[0]


def share_of_range(found, expected):
    return max(np.abs(a - b).max() / np.ptp(b) for a, b in zip(found, expected, strict=True))


def loses_no_more(bundle, file, photos, arm, host):
    frames = open_calibration(photos, bundle.manifest.task, bundle.sample("total").inputs)
    inputs = [in_layout(frames[index](), file.inputs) for index in range(PHOTOS)]

    def outputs(agent, path):
        return np.stack([outputs_of(agent, bundle.folder / path, each)[0] for each in inputs])

    exact = outputs(host, "model.fp32.tflite")
    there, here = (
        np.linalg.norm(outputs(agent, file.path) - exact) / np.linalg.norm(exact)
        for agent in (arm, host)
    )
    agrees = there <= MAX_LOSS_RATIO * here
    print(f"{file.path:26} loses {there:.2%}, here {here:.2%}: {'ok' if agrees else 'WRONG'}")
    return agrees


def compare(bundle, python, photos):
    """float32 files against PyTorch, and quantized blocks against the same file on this machine."""
    agreed = []
    with (
        start_agent(DeviceSpec("arm", "local", str(python))) as arm,
        start_agent(DeviceSpec("host", "local")) as host,
    ):
        facts = read_facts(arm, ["tflite"])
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
    folder, python = arguments.bundle, emulated_python()
    with tempfile.TemporaryDirectory() as scratch:
        if folder is None:
            folder = Path(scratch) / "bundle"
            edgemeter.export_model("meter-xxs", folder, target="coral")
        sys.exit(0 if compare(Bundle.open(folder), python, arguments.photos) else 1)


if __name__ == "__main__":
    main()
