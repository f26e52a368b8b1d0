"""Hashes of a step's inputs, so that a step whose inputs are unchanged can be skipped."""

import hashlib
import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel


def fingerprint(*inputs: object) -> str:
    """A SHA-256 hash of JSON values, pydantic models, arrays and paths.

    A path stands for the names, sizes and dates of the files under it.
    """
    return hashlib.sha256(json.dumps(inputs, default=_plain).encode()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump_json()
    if isinstance(value, Path):
        files = filter(Path.is_file, [value, *sorted(value.rglob("*"))])
        return [(str(x.resolve()), x.stat().st_size, x.stat().st_mtime_ns) for x in files]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    raise TypeError(f"{type(value).__name__} has no fingerprint")
