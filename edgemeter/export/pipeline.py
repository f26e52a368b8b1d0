"""From a captured model to a verified bundle."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import onnx_ir as ir

from edgemeter.errors import EdgemeterError
from edgemeter.export.blocks import Activations, cut_block
from edgemeter.export.bundle import (
    MANIFEST,
    WHOLE_MODEL,
    Bundle,
    Manifest,
    ModelFile,
    ModelInfo,
    Part,
    Sample,
)
from edgemeter.export.capture import Captured
from edgemeter.export.formats import FORMATS
from edgemeter.export.graph.access import UnsupportedOperator
from edgemeter.export.graph.editing import clone, output_names
from edgemeter.export.graph.layers import macs_of
from edgemeter.export.parity import FLOAT32_TOLERANCE, parity_error
from edgemeter.export.rewrites import simplify
from edgemeter.export.targets import Target
from edgemeter.files import whole_folder
from edgemeter.progress import Progress
from edgemeter.tasks.spec import TaskSpec

_PACKAGES = ("edgemeter", "torch", "onnx", "onnxruntime", "ai-edge-litert")


@dataclass(frozen=True)
class Request:
    """What to write."""

    model: ModelInfo
    task: TaskSpec | None
    target: Target
    formats: Sequence[str]
    precisions: Sequence[str]
    optional_formats: Sequence[str] = ()  # of `formats`: left out, with a warning, if they fail


@dataclass(frozen=True)
class _Piece:
    part: Part
    graph: ir.Graph
    sample: Sample


def check_destination(folder: Path) -> None:
    """A bundle replaces its folder, so that must not hold anything else."""
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not _is_bundle(folder)):
        raise EdgemeterError(
            f"Cannot write a bundle to {folder}: something else is there, and would be lost. "
            "Name a new folder, an empty one, or an earlier bundle."
        )


def _is_bundle(folder: Path) -> bool:
    try:
        Manifest.load(folder / MANIFEST)
    except (OSError, EdgemeterError):
        return False
    return True


def write_bundle(
    captured: Captured, blocks: Sequence[str], request: Request, folder: Path, progress: Progress
) -> Bundle:
    pieces = _pieces(captured, blocks)
    manifest = Manifest(
        model=request.model.model_copy(update={"macs": _count_macs(captured.graph)}),
        target=request.target.name,
        task=request.task,
        parts=[piece.part for piece in pieces],
        files=[],
        versions={name: metadata.version(name) for name in _PACKAGES},
    )
    formats = list(request.formats)
    with whole_folder(folder) as draft:
        (draft / "samples").mkdir()
        for done, piece in enumerate(pieces):
            progress.step(f"Writing {request.model.name}", done, len(pieces))
            fired: Counter[str] = simplify(piece.graph)
            if piece.part.name == WHOLE_MODEL:
                manifest.rewrites = dict(fired)
            piece.sample.save(draft / piece.part.sample)
            for each in list(formats):
                try:
                    manifest.files.append(_write(piece, each, request, draft))
                except UnsupportedOperator as error:
                    if each not in request.optional_formats or piece.part.name != WHOLE_MODEL:
                        raise
                    progress.warn(f"{request.model.name} gets no {each} file. {error}.")
                    formats.remove(each)
        manifest.save(draft / MANIFEST)
    return Bundle(folder, manifest)


def _pieces(captured: Captured, modules: Sequence[str]) -> list[_Piece]:
    def part(name: str, module: str) -> Part:
        return Part(name=name, module=module, sample=f"samples/{name}.npz")

    pieces = [_Piece(part(WHOLE_MODEL, ""), clone(captured.graph), captured.sample)]
    # Cut before rewriting, which may erase a block's boundary.
    blocks = [cut_block(captured.graph, module) for module in modules]
    samples = Activations(captured.graph, blocks).samples(captured.sample.inputs) if blocks else []
    for number, (block, sample) in enumerate(zip(blocks, samples, strict=True), start=1):
        pieces.append(_Piece(part(f"T{number}", block.module), block.graph(), sample))
    return pieces


def _count_macs(graph: ir.Graph) -> int:
    return sum(map(macs_of, graph))


def _write(piece: _Piece, format_name: str, request: Request, folder: Path) -> ModelFile:
    stem = "model" if piece.part.name == WHOLE_MODEL else f"blocks/{piece.part.name}"
    path, file_format = f"{stem}.fp32.{format_name}", FORMATS[format_name]
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_bytes(file_format.write(piece.graph, request.target))

    content = (folder / path).read_bytes()
    if problems := file_format.problems(content, request.target):
        raise EdgemeterError(f"{path} would not load on {request.target.name}. {problems[0]}")
    parity = parity_error(file_format.open(content)(piece.sample.inputs), piece.sample.outputs)
    if not parity <= FLOAT32_TOLERANCE:
        raise EdgemeterError(
            f"{path} of {request.model.name} differs from the original by {parity:.2g} of the "
            f"output's range, and the limit is {FLOAT32_TOLERANCE:g}. Check that the model is "
            "deterministic in eval mode; if it is, please report this as a fault of edgemeter."
        )
    graph = piece.graph
    return ModelFile(
        path=path,
        part=piece.part.name,
        format=format_name,
        precision="fp32",
        sha256=hashlib.sha256(content).hexdigest(),
        size_bytes=len(content),
        inputs=[file_format.describe(value, str(value.name)) for value in graph.inputs],
        outputs=list(map(file_format.describe, graph.outputs, output_names(graph))),
        parity=parity,
    )
