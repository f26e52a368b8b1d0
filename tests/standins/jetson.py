"""A Python that has the stand-in TensorRT and CUDA."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

from tests.devices.bundles import script

HERE = Path(__file__).parent


def jetson(folder, python, version="8.2.1.8", pycuda=False, **variables):
    """A path for --python. Its cache and its list of builds are in `folder`."""
    library = folder / "libcudart.so"
    if not library.exists():
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "cudart.c"], check=True)
    packages = [HERE / "jetson_packages", *[HERE / "pycuda_packages"] * pycuda]
    variables |= {
        "PYTHONPATH": ":".join(map(str, packages)),
        "LD_LIBRARY_PATH": folder,
        "EDGEMETER_CACHE": folder / "cache",
        "STANDIN_TENSORRT": version,
        "STANDIN_HOST_PYTHON": sys.executable,
        "STANDIN_BUILDS": folder / "builds.jsonl",
    }
    settings = [f"{name}={value}" for name, value in variables.items()]
    return script(folder / "python", f'exec {shlex.join(["env", *settings, str(python)])} "$@"')


def builds(folder):
    return list(map(json.loads, (folder / "builds.jsonl").read_text().splitlines()))
