"""From a captured model to a verified bundle."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from itertools import chain
from pathlib import Path

import onnx
import onnx_ir as ir

from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import (
    MANIFEST,
    Bundle,
    Manifest,
    ModelFile,
    ModelInfo,
)
from edgemeter.export.capture import Captured
from edgemeter.export.formats import FORMATS, Runner
from edgemeter.export.graph.access import UnsupportedOperator
from edgemeter.export.graph.editing import output_names
from edgemeter.export.graph.layers import macs_of
from edgemeter.export.onnx.half import nodes_to_keep, to_half
from edgemeter.export.parity import FLOAT16_TOLERANCE, FLOAT32_TOLERANCE, parity_error
from edgemeter.export.pieces import Piece, cut_pieces
from edgemeter.export.quantize.frames import spaced
from edgemeter.export.quantize.guard import describe_loss
from edgemeter.export.quantize.quantizer import FOR_TIMING, Quantizer
from edgemeter.export.quantize.simulation import Frame
from edgemeter.export.quantize.variants import Int8Options, ModelQuantization
from edgemeter.export.rewrites import simplify
from edgemeter.export.targets import Target
from edgemeter.files import whole_folder
from edgemeter.progress import Progress
from edgemeter.tasks.spec import TaskSpec

_PACKAGES = ("edgemeter", "torch", "onnx", "onnxruntime", "ai-edge-litert")
_OVERFLOW_FRAMES = 32


@dataclass(frozen=True)
class Request:
    """What to write."""

    model: ModelInfo
    task: TaskSpec | None
    target: Target
    formats: Sequence[str]
    precisions: Sequence[str]
    optional_formats: Sequence[str] = ()  # of `formats`: left out, with a warning, if they fail
    int8: Int8Options | None = None  # set when `precisions` has int8
    frames: Sequence[Frame] = ()  # real inputs, on which to look for overflow in fp16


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
    block_frames = spaced(request.int8.frames, FOR_TIMING.range_frames) if request.int8 else []
    half_frames = spaced(request.frames, _OVERFLOW_FRAMES) if "fp16" in request.precisions else []
    pieces = cut_pieces(captured, blocks, block_frames or half_frames)
    fired = [simplify(piece.graph) for piece in pieces]
    manifest = Manifest(
        model=request.model.model_copy(update={"macs": sum(map(macs_of, captured.graph))}),
        target=request.target.name,
        task=request.task,
        parts=[piece.part for piece in pieces],
        files=[],
        rewrites=dict(fired[0]),
        versions={name: metadata.version(name) for name in _PACKAGES},
    )
    with whole_folder(folder) as draft:
        (draft / "samples").mkdir()
        for piece in pieces:
            piece.sample.save(draft / piece.part.sample)
        writer = _FileWriter(request, draft, progress)
        if "fp32" in request.precisions:
            for done, piece in enumerate(pieces):
                progress.step(f"Writing {request.model.name}", done, len(pieces))
                writer.write(piece, piece.graph, "fp32")
                if "fp16" in request.precisions:
                    writer.write_half(piece, half_frames if piece.is_whole else piece.frames)
        if request.int8:
            _write_quantized(pieces, request.int8, writer)
        manifest.files = writer.files
        manifest.save(draft / MANIFEST)
    return Bundle(folder, manifest)


def _write_quantized(pieces: list[Piece], options: Int8Options, writer: "_FileWriter") -> None:
    whole, *blocks = pieces
    name, limits, progress = (
        writer.request.model.name,
        writer.request.target.tflite,
        writer.progress,
    )
    quantization = ModelQuantization(whole.graph, options, limits, progress)
    # A block's files are there to be timed, so a few frames are enough.
    quantizers = [Quantizer(block.graph, block.frames, limits, FOR_TIMING) for block in blocks]
    for precision in ("int8", "mixed"):
        try:
            graph = quantization.graph(precision)
        except UnsupportedOperator as error:
            if precision == "mixed":
                raise
            progress.warn(f"{name} gets `mixed` files but no `int8` ones. {error}.")
            continue
        for file, runner in writer.write(whole, graph, precision):
            file.quantization = quantization.judge(precision, runner)
            tell = progress.note if file.quantization.loss <= options.max_loss else progress.warn
            tell(f"{name}: {describe_loss(file.path, file.quantization, options.quick)}")
        for block, quantizer in zip(blocks, quantizers, strict=True):
            quantized = quantizer.integer() if precision == "int8" else quantizer.mixed()
            writer.write(block, quantized.graph, precision)


def _path_of(piece: Piece, precision: str, format_name: str) -> str:
    stem = "model" if piece.is_whole else f"blocks/{piece.part.name}"
    return f"{stem}.{precision}.{format_name}"


class _FileWriter:
    def __init__(self, request: Request, folder: Path, progress: Progress) -> None:
        self.request, self.folder, self.progress = request, folder, progress
        self.formats = list(request.formats)
        self.files: list[ModelFile] = []

    def write(
        self, piece: Piece, graph: ir.Graph, precision: str
    ) -> list[tuple[ModelFile, Runner]]:
        """The piece in each format, verified, and each file as it runs when read back."""
        written = []
        for name in list(self.formats):
            try:
                written.append(self._write(piece, graph, precision, name))
            except UnsupportedOperator as error:
                if name not in self.request.optional_formats or not piece.is_whole:
                    raise
                self.progress.warn(f"{self.request.model.name} gets no {name} file. {error}.")
                self.formats.remove(name)
        self.files += [file for file, _ in written]
        return written

    def write_half(self, piece: Piece, frames: Sequence[Frame]) -> None:
        """From the float32 ONNX file, so that both have the same nodes by the same names."""
        model = onnx.load(self.folder / _path_of(piece, "fp32", "onnx"))
        kept = nodes_to_keep(model, chain([piece.sample.inputs], frames))
        content = to_half(model, kept).SerializeToString()
        file, _ = self._store(content, piece, piece.graph, "fp16", "onnx")
        file.float32_nodes = kept
        self.files.append(file)
        if not file.parity <= FLOAT16_TOLERANCE:
            self.progress.warn(
                f"{file.path} of {self.request.model.name} differs from the original by "
                f"{file.parity:.1%} of the output's range. Score it with --data before using it."
            )

    def _write(
        self, piece: Piece, graph: ir.Graph, precision: str, format_name: str
    ) -> tuple[ModelFile, Runner]:
        content = FORMATS[format_name].write(graph, self.request.target)
        return self._store(content, piece, graph, precision, format_name)

    def _store(
        self, content: bytes, piece: Piece, graph: ir.Graph, precision: str, format_name: str
    ) -> tuple[ModelFile, Runner]:
        path, file_format = _path_of(piece, precision, format_name), FORMATS[format_name]
        target = self.request.target
        (self.folder / path).parent.mkdir(exist_ok=True)
        (self.folder / path).write_bytes(content)

        content = (self.folder / path).read_bytes()
        if problems := file_format.problems(content, target):
            raise EdgemeterError(f"{path} would not load on {target.name}. {problems[0]}")
        runner = file_format.open(content)
        parity = parity_error(runner(piece.sample.inputs), piece.sample.outputs)
        if precision == "fp32" and not parity <= FLOAT32_TOLERANCE:
            raise EdgemeterError(
                f"{path} of {self.request.model.name} differs from the original by {parity:.2g} of "
                f"the output's range, and the limit is {FLOAT32_TOLERANCE:g}. Check that the model "
                "is deterministic in eval mode; if it is, please report this as edgemeter's fault."
            )
        file = ModelFile(
            path=path,
            part=piece.part.name,
            format=format_name,
            precision=precision,
            sha256=hashlib.sha256(content).hexdigest(),
            size_bytes=len(content),
            inputs=[file_format.describe(value, str(value.name)) for value in graph.inputs],
            outputs=list(map(file_format.describe, graph.outputs, output_names(graph))),
            parity=parity,
        )
        return file, runner
