"""Exports a captured model as a bundle of verified files."""

from collections import defaultdict
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import onnx_ir as ir

from edgemeter.export.capture.tracing import Captured
from edgemeter.export.destination import new_bundle
from edgemeter.export.drawn_sample import drawn_inputs
from edgemeter.export.file_writer import FileWriter, Request
from edgemeter.export.graph.evaluation import Predict
from edgemeter.export.graph.layers import macs_of
from edgemeter.export.graph.nodes import UnsupportedOperator, origin_of
from edgemeter.export.infer.writing import write_program
from edgemeter.export.pieces import OVERFLOW_FRAMES, Piece, cut_pieces
from edgemeter.export.quantize.frames import spaced
from edgemeter.export.quantize.guard import describe_loss
from edgemeter.export.quantize.quantizer import FOR_TIMING, Quantizer
from edgemeter.export.quantize.variants import ModelQuantization
from edgemeter.export.rewrites import simplify
from edgemeter.export.tflite.limits import TfliteLimits
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import MANIFEST, Bundle, Manifest, ModelFile, Sample
from edgemeter.schemas.enums import Precision, with_compiled
from edgemeter.tasks.detection.own_head import portable_task
from edgemeter.tasks.registry import agreement_for

_PACKAGES = ("edgemeter", "torch", "onnx", "onnxruntime", "ai-edge-litert", "ncnn")


def write_bundle(
    captured: Captured, blocks: Sequence[str], request: Request, folder: Path, progress: Progress
) -> Bundle:
    """Export the model and its `blocks` (module paths) in each requested format and precision."""
    count = OVERFLOW_FRAMES if Precision.FP16 in request.precisions else 0
    if Precision.INT8 in request.precisions:
        count = FOR_TIMING.range_frames
    block_frames = spaced(request.frames, count)
    stored = captured.sample
    if request.has_real_sample:
        stored = Sample(drawn := drawn_inputs(stored.inputs), captured.original(drawn))
    pieces = cut_pieces(captured, blocks, block_frames, request.frames, stored)
    model = request.model.portable()
    model.macs = sum(map(macs_of, captured.graph))
    modules = _nodes_by_module(captured.graph)
    fired = [simplify(piece.graph) for piece in pieces]
    manifest = Manifest(
        model=model,
        target=request.target,
        task=request.task and portable_task(request.task),
        parts=[piece.part for piece in pieces],
        files=[],
        module_macs={module: sum(map(macs_of, nodes)) for module, nodes in modules.items()},
        module_operators={
            module: list(dict.fromkeys(node.op_type for node in nodes))
            for module, nodes in modules.items()
        },
        rewrites=dict(fired[0]),
        versions={name: metadata.version(name) for name in _PACKAGES},
    )
    with new_bundle(folder, progress) as draft:
        (draft / "samples").mkdir()
        for piece in pieces:
            piece.sample.save(draft / piece.part.sample)
        writer = FileWriter(request, draft, progress)
        if Precision.FP32 in request.precisions:
            for done, piece in enumerate(pieces):
                progress.step(f"Writing {request.model.name}", done, len(pieces))
                writer.write(piece, piece.graph, Precision.FP32)
                if Precision.FP16 in request.precisions:
                    writer.write_half(piece)
        if Precision.INT8 in request.precisions:
            _write_quantized(pieces, request, writer)
        manifest.files = writer.files
        formats = with_compiled({file.format for file in writer.files})
        runtimes = [runtime for runtime in request.runtimes if runtime.format in formats]
        manifest.program = write_program(draft, request.task, runtimes, stored)
        manifest.save(draft / MANIFEST)
    return Bundle(folder, manifest)


def _nodes_by_module(graph: ir.Graph) -> dict[str, list[ir.Node]]:
    modules = defaultdict(list)
    for node in graph:
        modules[origin_of(node).place].append(node)
    return modules


def _write_quantized(pieces: list[Piece], request: Request, writer: FileWriter) -> None:
    whole, *blocks = pieces
    name = request.model.name
    options = request.int8
    progress = writer.progress
    # TFLite has the fewest int8 kernels, so it decides how operators are restated.
    limits = request.limits.of(TfliteLimits)
    agreement = agreement_for(request.task) if request.task else None
    quantization = ModelQuantization(
        whole.graph, request.frames, options, limits, agreement, progress
    )
    # A block's files are there to be timed, so a few frames are enough.
    quantizers = [
        Quantizer(block.graph, block.frames, limits, FOR_TIMING, options.keep_float)
        for block in blocks
    ]

    def judge(file: ModelFile, runner: Predict) -> None:
        file.quantization = quantization.judge(runner)
        file.error_shares = quantization.error_shares
        verdict = describe_loss(file.quantization, options.quick)
        if file.quantization.loss <= options.max_loss:
            progress.note(f"{name}: {file.path} {verdict}")
        else:
            file.fault = verdict

    if request.is_for_gpu:
        judge(*writer.write_symmetric(whole, quantization.gpu_graph()))
        for block, quantizer in zip(blocks, quantizers, strict=True):
            writer.write_symmetric(block, quantizer.symmetric().graph)
    for precision in (Precision.INT8, Precision.MIXED):
        try:
            graph = quantization.graph(precision)
        except UnsupportedOperator as error:
            if precision == Precision.MIXED:
                raise
            progress.warn(f"{name} gets `mixed` files but no `int8` ones. {error}.")
            continue
        for file, runner in writer.write(whole, graph, precision, quantization.trial_loss):
            judge(file, runner)
        for block, quantizer in zip(blocks, quantizers, strict=True):
            quantized = quantizer.integer() if precision == Precision.INT8 else quantizer.mixed()
            writer.write(block, quantized.graph, precision)
