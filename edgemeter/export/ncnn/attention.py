"""Attention as two Gemm layers for each head, on queries, keys and values with channels first.

Gemm transposes its operands as it packs them, so nothing is permuted, and its kernels are quicker
than MatMul's.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.nodes import (
    attribute,
    operand,
    operands,
    private_producer,
    result,
)
from edgemeter.export.graph.values import dtype_of, is_constant, rank_of, shape_of
from edgemeter.export.ncnn.emitter import FLOAT32_TAG, Blob, Emitter
from edgemeter.export.ncnn.lowerings import lowers
from edgemeter.export.ncnn.param_file import Setting
from edgemeter.export.rewrites.engine import Replacement, rule

_MAX_HEADS = 32  # times the batch; each takes three layers
_MIN_KEYS = 32
_LANES = 8  # of float16; float32 has four
_MAX_PADDING = 0.04  # as a share of the keys; full vectors save about a tenth
_MASKED = -1e30  # a padded key's score


@rule("MatMul")
def attention_from_its_formula(node: ir.Node, build: Builder) -> Replacement:
    """Find softmax(q @ k) @ v."""
    weights, v = operands(node)
    softmax = private_producer(weights, "Softmax")
    scores = softmax and private_producer(operand(softmax), "MatMul")
    if softmax is None or scores is None or rank_of(weights) < 2:
        return None
    q, k = operands(scores)
    *batch, _, keys = shape_of(weights)
    if attribute(softmax, "axis", -1) % rank_of(weights) != len(batch) + 1:
        return None
    if any(is_constant(x) or rank_of(x) < 2 or list(shape_of(x)[:-2]) != batch for x in (q, k, v)):
        return None
    if math.prod(batch) > _MAX_HEADS or keys < _MIN_KEYS:
        return None
    return build.op("Attention", q, k, v, like=(shape_of(result(node)), dtype_of(v)))


@lowers("Attention")
def _attention(node: ir.Node, out: Emitter) -> Blob:
    """Write attention head by head, on maps of (heads times features, batch, tokens)."""
    q, k, v = (out.blob(x, shape_of(x)[1:]) for x in operands(node))
    keys = k.shape[2]
    if 0 < (missing := -keys % _LANES) <= _MAX_PADDING * keys:
        k, v = (
            out.layer("Padding", [x], (*x.shape[:2], keys + missing), {3: missing}) for x in (k, v)
        )
    heads = []
    for head in zip(*(out.split(x, 0, attribute(node, "heads")) for x in (q, k, v)), strict=True):
        samples = zip(*(out.split(x, 1, x.shape[1]) for x in head), strict=True)
        heads.append(out.joined([_one_head(sample, keys, out) for sample in samples], 1))
    return out.joined(heads, 0)


def _one_head(maps: Sequence[Blob], keys: int, out: Emitter) -> Blob:
    """Attention on maps of (features, 1, tokens). Keys past the first `keys` are padding."""
    q, k, v = maps
    queries, padded = q.shape[2], k.shape[2]
    shape = (v.shape[0], 1, queries)
    if padded % 4:  # ncnn fills its vectors along the first axis, which only the queries might
        scores = out.layer("Gemm", [q, k], (queries, padded), {2: 1})
        weights = out.layer("Softmax", [scores], None, {0: 1, 1: 1})
        return out.layer("Gemm", [v, weights], shape, {3: 1, 11: 1})
    settings: dict[int, Setting] = {2: 1}
    stored = []
    if padded > keys:  # a constant for each row of the product
        settings |= {6: 1, 7: padded, 10: 1}
        stored = [FLOAT32_TAG, np.where(np.arange(padded) < keys, 0, _MASKED)]
    scores = out.layer("Gemm", [k, q], (padded, queries), settings, stored)
    weights = out.layer("Softmax", [scores], None, {0: 0, 1: 1})
    return out.layer("Gemm", [v, weights], shape, {11: 1})
