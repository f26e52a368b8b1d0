"""Writes the simplified graph as an ncnn file."""

import onnx_ir as ir

from edgemeter.export.file_format import Content
from edgemeter.export.graph.editing import clone
from edgemeter.export.graph.nodes import operand, result, unsupported
from edgemeter.export.layout.assign import assign_layouts
from edgemeter.export.layout.placer import Rules
from edgemeter.export.ncnn import elementwise, gelu, lowering_rules, norms, quick_forms  # noqa: F401
from edgemeter.export.ncnn.emitter import Emitter
from edgemeter.export.ncnn.limits import NcnnLimits
from edgemeter.export.ncnn.lowerings import LOWERINGS
from edgemeter.export.rewrites.engine import apply_rules
from edgemeter.export.rewrites.norms import exact_on_flat_planes


def write_ncnn(graph: ir.Graph, limits: NcnnLimits) -> Content:
    """The .param file and the .bin file. The graph is left unchanged."""
    graph = clone(graph)
    apply_rules(graph, [exact_on_flat_planes, *quick_forms.RULES, *lowering_rules.RULES])
    apply_rules(graph, [*quick_forms.LAST_RULES, *lowering_rules.LAST_RULES])
    apply_rules(graph, [quick_forms.max_pool_side_by_side])
    graph = assign_layouts(graph, Rules(channels_last=False, max_rank=4, tokens_as_pixels=True))
    out = Emitter(graph)
    for node in graph:
        if node.op_type not in LOWERINGS:
            raise unsupported(node, f"edgemeter cannot express it in {limits.runtime}")
        out.node = node
        blob = out.blob(operand(node)) if node in out.fused else LOWERINGS[node.op_type](node, out)
        if blob is not None:
            out.blobs[result(node)] = blob
    text, weights = out.finish()
    return Content(text.encode(), weights)
