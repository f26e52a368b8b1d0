"""Dresses anybody's model file as a bundle, with seeded inputs and nothing to compare with."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import (
    EDGE_TPU,
    WHOLE_MODEL,
    Bundle,
    Manifest,
    ModelFile,
    ModelInfo,
    Part,
    Sample,
)
from edgemeter.export.foreign import open_foreign
from edgemeter.export.foreign.base import ForeignFile, Input
from edgemeter.files import sha256_of
from edgemeter.progress import Progress

NO_TARGET = "unknown"
MOST_INPUT_VALUES = 1 << 28  # 1 GB of float32

Shape = tuple[int, ...]


def bundle_of(
    path: Path, name: str, input_shapes: Sequence[Shape], scratch: Path, progress: Progress
) -> Bundle:
    foreign = open_foreign(path)
    shapes = _shapes(foreign, input_shapes, progress)
    random = np.random.default_rng(0)
    inputs = [_seeded(path, *each, random) for each in zip(foreign.inputs, shapes, strict=True)]
    folder = Path(mkdtemp(dir=scratch))
    Sample(inputs, []).save(folder / "sample.npz")
    whole = foreign.standalone(folder)
    file = ModelFile(
        path=whole.name,
        part=WHOLE_MODEL,
        format=EDGE_TPU if foreign.compiled else foreign.FORMAT,
        precision=foreign.precision,
        sha256=sha256_of(whole),
        size_bytes=whole.stat().st_size,
        inputs=[],  # the sample is in the file's own form already
        outputs=[],
        parity=math.nan,
    )
    manifest = Manifest(
        model=ModelInfo(name=name, source_sha256=file.sha256),
        target=NO_TARGET,
        parts=[Part(name=WHOLE_MODEL, module="", sample=str(folder / "sample.npz"))],
        files=[file],
    )
    return Bundle(whole.parent, manifest)


def _shapes(foreign: ForeignFile, given: Sequence[Shape], progress: Progress) -> list[Shape]:
    inputs, listed = foreign.inputs, ", ".join(map(str, foreign.inputs))
    dynamic = any(each.dynamic for each in inputs)
    fits = len(given) == len(inputs) and all(map(_fits, given, inputs))
    if given and fits:
        return list(given)
    if given and not dynamic:
        progress.warn(f"{foreign.path} takes only {listed}, so --input-shape does not apply to it.")
    elif given or any(each.shape is None or None in each.shape[1:] for each in inputs):
        raise UsageError(
            f"{foreign.path} takes {listed}. Give an --input-shape that fits for each input, "
            "with the axes in that order."
        )
    # All that can still be open is the batch.
    return [tuple(length or 1 for length in each.shape or ()) for each in inputs]


def _fits(shape: Shape, wanted: Input) -> bool:
    if wanted.shape is None:
        return True
    pairs = zip(wanted.shape, shape, strict=False)
    return len(shape) == len(wanted.shape) and all(own in (None, length) for own, length in pairs)


def _seeded(path: Path, wanted: Input, shape: Shape, random: np.random.Generator) -> np.ndarray:
    if math.prod(shape) > MOST_INPUT_VALUES:
        raise EdgemeterError(
            f"The input {wanted.name} of {path} would hold {math.prod(shape):,} values, and the "
            f"limit is {MOST_INPUT_VALUES:,}. Use a smaller shape."
        )
    if wanted.dtype in ("float16", "float32", "float64"):
        return random.standard_normal(shape, np.float32).astype(wanted.dtype)
    if wanted.dtype in ("bool", "int8", "uint8", "int16", "int32", "int64"):
        # Bytes are pixels. Wider integers may be indices, for which only 0 and 1 are safe.
        return random.integers(0, 256 if wanted.dtype == "uint8" else 2, shape, wanted.dtype)
    raise EdgemeterError(
        f"Cannot make up the input {wanted.name} of {path}: its type is {wanted.dtype}. "
        "Measure a file that takes plain numbers."
    )
