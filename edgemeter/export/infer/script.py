# Written by edgemeter. If you edit this file, later exports leave it as it is.
"""Runs this bundle's model: python3 infer.py PHOTO, or Model()(photo) from your own program.

It needs Python 3.6, numpy, Pillow and one of the bundle's runtimes. Its code is in infer_modules/,
and starts at export/infer/command.py there.
"""

import os
import platform
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

if platform.machine() == "aarch64":  # or numpy 1.19.5 dies with "Illegal instruction"
    os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
_HERE = os.path.dirname(os.path.realpath(__file__))


def _module_of(bundle: Any, name: str) -> Any:
    folder = os.path.join(os.path.realpath(str(bundle)), "infer_modules")
    if not os.path.isfile(os.path.join(folder, "export", "infer", f"{name}.py")):
        raise FileNotFoundError(f"{folder} is missing or old. Copy the bundle, or export it again.")
    package = ModuleType(f"infer_modules_{abs(hash(folder))}")  # so each bundle runs its own code
    package.__path__ = [folder]
    sys.modules.setdefault(package.__name__, package)
    return import_module(f".export.infer.{name}", package.__name__)


def Model(folder: Any = _HERE, **options: Any) -> Any:
    """A bundle's model, to call with a photo. The options are file, runtime, threads and conf."""
    return _module_of(folder, "choosing").open_model(**options)


def read_photo(path: Any) -> Any:
    """The photo at `path` as (H, W, 3) uint8 RGB, turned upright by its EXIF tag."""
    return _module_of(_HERE, "photo_files").read_photo(path)


if __name__ == "__main__":
    try:
        sys.exit(_module_of(_HERE, "command").main())
    except FileNotFoundError as error:
        sys.exit(f"Error: {error}")
