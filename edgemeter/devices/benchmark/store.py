"""Names and finds the files in a results folder, and saves engines."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote

from edgemeter.errors import EdgemeterError
from edgemeter.files import write_whole
from edgemeter.schemas.results import Result


def file_name(result: Result) -> str:
    """The name of a result's file, which is readable and safe on any file system.

    The hash tells apart names that clean up alike.
    """
    key = [result.model.name, result.device.name, result.runtime, result.precision]
    words = [re.sub(r"[^a-z0-9]+", "-", each.lower())[:40].strip("-") or "x" for each in key]
    return ".".join([*words, hashlib.sha256(json.dumps(key).encode()).hexdigest()[:10], "json"])


def stored_like(result: Result, folder: Path) -> Result | None:
    """The folder's earlier result for the same files on the same device, or None."""
    with suppress(OSError, EdgemeterError):  # absent or damaged, and so to be measured
        earlier = Result.load(folder / file_name(result))
        if earlier.fingerprint == result.fingerprint:
            return earlier
    return None


def make_folder(results: Path) -> None:
    """Create the results folder, and check that it is writable."""
    try:
        results.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=results).close()
    except OSError as error:
        raise EdgemeterError(
            f"Cannot write results to the folder {results}: {error.strerror}. Choose another."
        ) from error


def save_engine(content: bytes, result: Result, folder: Path) -> Path:
    """Write the engine of a result's whole model under `folder`, and return its path."""
    path = (
        folder / _safe(result.device.name) / f"{_safe(result.model.name)}.{result.precision}.engine"
    )
    try:
        write_whole(path, content)
    except OSError as error:
        raise EdgemeterError(
            f"Cannot write {path}: {error.strerror}. Give --save-engines another folder."
        ) from error
    return path


def _safe(name: str) -> str:
    """A name escaped for use as one file name. Different names stay different."""
    return re.sub(r"^\.", "%2E", quote(name, safe="@"))
