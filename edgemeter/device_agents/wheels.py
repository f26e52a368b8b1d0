"""Unpacks wheels in the agent's cache, with a launcher that puts them on the agent's path."""

import hashlib
import os
import shlex
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Sequence

from .cache import WHEELS

LAUNCHER = "python"
# Not PYTHONPATH, since the user's --python may be a script that sets it.
PACKAGES_VARIABLE = "EDGEMETER_PACKAGES"


def folder_for(cache: Path, digests: Sequence[str], python: str) -> Path:
    """The folder in the cache for this set of wheels and this Python."""
    key = " ".join([python, *sorted(digests)])
    return cache / WHEELS / hashlib.sha256(key.encode()).hexdigest()[:16]


def unpack(wheels: Sequence[str], folder: Path, python: str = "") -> None:
    """Unpack the wheels into `folder`, with a launcher that runs any `python` with them.

    The folder appears whole or not at all.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(suffix=".partial", dir=str(folder.parent)))
    try:
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(str(draft))
        # Some wheels, onnxruntime's older ones among them, keep their packages a level down.
        for package in list(draft.glob("*.data/p*lib/*")):
            package.rename(draft / package.name)
        if python:
            _write_launcher(draft / LAUNCHER, folder, python)
        draft.chmod(0o755)  # a service may run as another user
        draft.rename(folder)
    except OSError:
        if not folder.exists():  # or another process was quicker
            raise
    finally:
        shutil.rmtree(str(draft), ignore_errors=True)


def _write_launcher(path: Path, folder: Path, python: str) -> None:
    path.write_text(
        "#!/bin/sh\n"
        f"export {PACKAGES_VARIABLE}={shlex.quote(str(folder))}\n"
        f'exec {shlex.quote(python)} "$@"\n',
        "utf-8",
    )
    os.chmod(str(path), 0o755)
