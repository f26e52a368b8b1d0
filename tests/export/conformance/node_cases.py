"""The float32 node tests that the `onnx` package ships, for the operators of vision models."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

# Of other fields (audio, text, losses, optimizers), random, or with shapes that the data decides.
NOT_VISION = """
    Adagrad Adam ArrayFeatureExtractor Bernoulli Binarizer BitCast CausalConvWithState Compress
    DFT Det DynamicQuantizeLinear If LinearAttention Loop Momentum NegativeLogLikelihoodLoss
    NonZero NonMaxSuppression OptionalGetElement OptionalHasElement Optional QuantizeLinear
    RandomUniformLike ReverseSequence STFT Scan SequenceConstruct SoftmaxCrossEntropyLoss
    SplitToSequence TensorScatter TreeEnsemble Unique
"""
# From this input on, an operator's inputs are weights or settings: constants, in any real model.
FIRST_CONSTANT = {
    **dict.fromkeys(("BatchNormalization", "Clip", "Conv", "ConvTranspose", "Dropout", "GRU"), 1),
    **dict.fromkeys(("LSTM", "Pad", "RNN", "Resize", "Upsample"), 1),
    "Range": 0,
}
COMPUTED_INDICES = ("Gather", "GatherElements", "GatherND")


@cache
def node_cases():
    """By name: (model, inputs, outputs), with weights, shapes and axes made constants."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        shipped = collect_testcases(None)
    cases = {}
    for case in shipped:
        (node, *others), (inputs, outputs) = case.model.graph.node, case.data_sets[0]
        arrays = [x for x in (*inputs, *outputs) if isinstance(x, np.ndarray | np.generic)]
        if others or node.domain or node.op_type in NOT_VISION.split() or not inputs:
            continue
        if len(arrays) < len(inputs) + len(outputs) or arrays[0].dtype != np.float32:
            continue
        if "training" in case.name or "expanded" in case.name or not all(x.size for x in arrays):
            continue
        if all(x.dtype.name in ("float32", "int32", "int64", "bool") for x in arrays):
            frozen = _frozen(case.model, node, list(map(np.asarray, inputs)))
            cases[case.name] = (*frozen, list(map(np.asarray, outputs)))
    return {name: case for name, case in cases.items() if case[1]}


def _frozen(model, node, arrays):
    graph, computed = model.graph, []
    for index, (declared, array) in enumerate(zip(list(graph.input), arrays, strict=True)):
        is_setting = array.dtype.kind == "i" and node.op_type not in COMPUTED_INDICES
        if is_setting or index >= FIRST_CONSTANT.get(node.op_type, len(arrays)):
            graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
            graph.input.remove(declared)
        else:
            computed.append(array)
    return model, computed
