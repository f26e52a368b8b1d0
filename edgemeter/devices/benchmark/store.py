"""Names and finds the files in a results folder, and saves engines."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from edgemeter.errors import EdgemeterError
from edgemeter.files import write_whole
from edgemeter.schemas.results import Result


def file_name(result: Result, with_shapes: bool = True) -> str:
    """The name of a result's file, which is readable and safe on any file system.

    The hash tells apart names that clean up alike. Release 1 left the shapes out.
    """
    key = [result.model.name, result.device.name, result.runtime, result.precision]
    key += [f"{result.threads} threads"] if result.threads > 1 else []
    key += [result.input_label] if with_shapes and result.input_shapes else []
    words = [re.sub(r"[^a-z0-9]+", "-", each.lower())[:40].strip("-") or "x" for each in key]
    return ".".join([*words, hashlib.sha256(json.dumps(key).encode()).hexdigest()[:10], "json"])


def stored_like(result: Result, folder: Path) -> Result | None:
    """The folder's earlier result for the same files on the same device, or None."""
    for with_shapes in (True, False):
        with suppress(OSError, EdgemeterError):  # absent or damaged, and so to be measured
            earlier = Result.load(folder / file_name(result, with_shapes))
            if earlier.fingerprint == result.fingerprint:
                return earlier
    return None


def save_result(result: Result, folder: Path) -> None:
    """Store the result, in place of any earlier one of the same measurement."""
    result.save(folder / file_name(result))
    if result.input_shapes:
        (folder / file_name(result, with_shapes=False)).unlink(missing_ok=True)


def save_engine(content: bytes, result: Result, folder: Path) -> Path:
    """Write the engine of a result's whole model under `folder`, and return its path."""
    path = (
        folder / _safe(result.device.name) / f"{_safe(result.model.name)}.{result.precision}.engine"
    )
    write_whole(path, content)
    return path


def _safe(name: str) -> str:
    """A name escaped for use as one file name. Different names stay different."""
    return re.sub(r"^\.", "%2E", quote(name, safe="@"))
