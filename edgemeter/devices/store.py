"""A results folder, and what in it need not be measured again."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from edgemeter.errors import EdgemeterError
from edgemeter.reports.results import Result


def file_name(result: Result) -> str:
    """Readable and safe on any file system. The hash tells apart names that clean up alike."""
    key = [result.model.name, result.device.name, result.runtime, result.precision]
    words = [re.sub(r"[^a-z0-9]+", "-", each.lower())[:40].strip("-") or "x" for each in key]
    return ".".join([*words, hashlib.sha256(json.dumps(key).encode()).hexdigest()[:10], "json"])


def stored_like(result: Result, folder: Path) -> Result | None:
    """An earlier result for the same files on the same device."""
    with suppress(OSError, EdgemeterError):  # absent or damaged, and so to be measured
        earlier = Result.load(folder / file_name(result))
        if earlier.fingerprint == result.fingerprint:
            return earlier
    return None


def make_folder(results: Path) -> None:
    try:
        results.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=results).close()
    except OSError as error:
        raise EdgemeterError(
            f"Cannot write results to the folder {results}: {error.strerror}. Choose another."
        ) from error
