"""Writes the simplified graph as a TFLite file for one target."""

import onnx_ir as ir

from edgemeter.export import metadata
from edgemeter.export.graph.editing import clone
from edgemeter.export.graph.nodes import unsupported
from edgemeter.export.graph.qparams import is_integer, qparams_of, set_qparams
from edgemeter.export.layout.assign import assign_layouts
from edgemeter.export.layout.placer import Rules
from edgemeter.export.rewrites import cpu, movement, norms
from edgemeter.export.rewrites.engine import apply_rules
from edgemeter.export.tflite.emitter import Emitter
from edgemeter.export.tflite.limits import TfliteLimits
from edgemeter.export.tflite.lowering_rules import long_sum_in_stages, lowering_rules
from edgemeter.export.tflite.lowerings import LOWERINGS
from edgemeter.export.tflite.mean_offsets import make_mean_offsets_whole
from edgemeter.export.tflite.quick_forms import quick_forms

_CPU = Rules(channels_last=True, max_rank=4)
_EDGE_TPU = Rules(channels_last=True, max_rank=3, reduced_channels=4)


def write_tflite(graph: ir.Graph, limits: TfliteLimits) -> bytes:
    """The bytes of a TFLite file that keeps to `limits`. The graph is left unchanged."""
    text = graph.metadata_props.get(metadata.KEY)
    is_frame = metadata.takes_frames(graph)
    graph = clone(graph)
    if limits.tuned_for:
        apply_rules(graph, cpu.CHANNELS_LAST)
    exact = norms.exact_on_flat_rows if limits.versions else norms.exact_on_flat_planes
    apply_rules(graph, [exact, *lowering_rules(limits)])
    if limits.versions:
        apply_rules(graph, [long_sum_in_stages, movement.merge_reshapes])
    # The Edge TPU maps three axes. Only a file that is integer from its input goes there.
    is_int8 = any(map(is_integer, graph)) if is_frame else any(map(qparams_of, graph.inputs))
    for_edge_tpu = limits.edge_tpu and is_int8
    graph = assign_layouts(graph, _EDGE_TPU if for_edge_tpu else _CPU)
    if "MEAN" in limits.slow_builtins:
        make_mean_offsets_whole(graph)
    apply_rules(graph, quick_forms(limits), quantized=True)
    _give_outputs_their_own_tensors(graph)
    out = Emitter(graph, limits)
    for node in graph:
        if node.op_type not in LOWERINGS:
            raise unsupported(node, f"edgemeter cannot express it in {limits.runtime}")
        if node not in out.fused:
            LOWERINGS[node.op_type](node, out)
    if text:
        out.model.add_metadata(metadata.KEY, text)
    return out.finish()


def _give_outputs_their_own_tensors(graph: ir.Graph) -> None:
    """Copy, by a Reshape, each output that is also an input, a constant or another output."""
    for index, value in enumerate(graph.outputs):
        if value.producer() is None or value in graph.outputs[:index]:
            copy = ir.Value(shape=value.shape, type=value.type)
            set_qparams(copy, qparams_of(value))
            graph.append(ir.node("Reshape", [value], outputs=[copy]))
            graph.outputs[index] = copy
