"""The forms of an operator that TensorRT's ONNX parser refuses, though it has the operator.

Each function returns the words that follow "TensorRT does not take it", or None.
"""

import math
from collections.abc import Mapping
from typing import Any

from edgemeter.export.onnx.limits import NodeContext
from edgemeter.export.onnx.nodes import attributes_of, constant_input, has_no_offset

Version = tuple[int, int]

MAX_TOP_K = 3840
_NEVER = (1000, 0)
_COORDINATE_MODES = b"align_corners asymmetric half_pixel pytorch_half_pixel tf_half_pixel_for_nn"
# An operator -> the position and name of an input that must be a constant, and until which version.
_CONSTANT_INPUTS = {
    "CumSum": (1, "axis", (10, 8)),
    "InstanceNormalization": (1, "scale", (8, 6)),
    "Pad": (3, "axes", (10, 4)),
    "Slice": (3, "axes", (10, 3)),
    "Squeeze": (1, "axes", (10, 7)),
    "TopK": (1, "K", (8, 6)),
    "Unsqueeze": (1, "axes", (10, 7)),
    "Reduce": (1, "axes", _NEVER),  # every reduction
}


def refused_by(version: Version, node: Any, context: NodeContext) -> str | None:
    """Why the parser of a version from 8.2 on refuses a node of another tool's file."""
    return (
        (refused_by_8_2(node, context) if version < (8, 5) else None)
        or _common_form(version, node, context)
        or _computed_input(version, node, context.constants)
        or _rare_input(version, node, context.constants)
        or _rare_attribute(version, node)
    )


def refused_by_8_2(node: Any, context: NodeContext) -> str | None:
    """Why 8.2 refuses a node, among the forms that an export keeps clear of."""
    opset, constants = context.opset, context.constants
    attributes = attributes_of(node)
    match node.op_type:
        case "ConvTranspose" if not constants.keys() >= {*node.input[1:]}:
            return "with weights that are computed"
        case "Resize" if attributes.get("mode") == b"cubic":
            return "in cubic mode"
        case "Resize" if not constants.keys() >= {*node.input[1 if opset < 11 else 2 :][:1]}:
            return "with scales that are computed"
        case "Gemm" if not "".join(node.input[2:]) and node.input[1] in constants:
            return "without a bias"
        case "TopK" if attributes.get("largest") == 0:
            return "for the smallest values"
        case "Reshape" if opset >= 14 and "allowzero" not in attributes:
            return "without allowzero, from opset 14 on"
        case "AveragePool" if pads := attributes.get("pads"):
            ends = pads[len(pads) // 2 :]
            if not {end - start for start, end in zip(pads, ends, strict=False)} <= {0, 1}:
                return "unless it pads each end as the start, or by one more"
    return _common_form((8, 2), node, context)


def refused_by_8_0(node: Any, context: NodeContext) -> str | None:
    """As `refused_by_8_2`, for 8.0."""
    constants = context.constants
    if node.op_type == "Pad" and (pads := constant_input(node, 1, constants)) is not None:
        mode = attributes_of(node).get("mode", b"constant")
        value = constant_input(node, 2, constants)
        fills = mode != b"constant" or (value is not None and value.any())
        if fills or pads.reshape(2, -1)[:, :-2].any():
            return "unless it pads with zeros, on the last two axes"
    return refused_by_8_2(node, context)


def _common_form(version: Version, node: Any, context: NodeContext) -> str | None:
    constants = context.constants
    match node.op_type:
        case "AveragePool" | "LpPool" | "MaxPool" if _last_window_is_padding(node, context):
            return "with ceil_mode here, as it would add a last window that holds only padding"
        case "Einsum" if version < (10, 12) and b"..." in attributes_of(node).get("equation", b""):
            return "with an ellipsis"
        case "QuantizeLinear" | "DequantizeLinear" if not has_no_offset(node, constants):
            return "unless it is symmetric: in int8, with a zero point of 0"
        case "TopK" if (count := constant_input(node, 1, constants)) is not None:
            if count.item() > MAX_TOP_K:
                return f"with a K of {count.item()}, as its limit is {MAX_TOP_K}"
    return None


def _last_window_is_padding(node: Any, context: NodeContext) -> bool:
    """Whether rounding up gives a pooling a window that starts past the end of its input."""
    attributes = attributes_of(node)
    if not attributes.get("ceil_mode"):
        return False
    kernel = attributes.get("kernel_shape", [])
    strides = attributes.get("strides", [1] * len(kernel))
    pads = attributes.get("pads", [0, 0] * len(kernel))
    lengths = (context.shapes.get(node.input[0]) or ())[2:]
    axes = zip(lengths, kernel, strides, pads, pads[len(kernel) :], strict=False)
    return any(
        math.ceil((before + length + after - size) / stride) * stride >= before + length
        for length, size, stride, before, after in axes
        if length and stride
    )


def _computed_input(version: Version, node: Any, constants: Mapping[str, Any]) -> str | None:
    kind = "Reduce" if node.op_type.startswith("Reduce") else node.op_type
    if kind not in _CONSTANT_INPUTS:
        return None
    position, name, until = _CONSTANT_INPUTS[kind]
    is_computed = "".join(node.input[position : position + 1]) not in constants
    return f"unless its input {name} is a constant" if is_computed and version < until else None


def _rare_input(version: Version, node: Any, constants: Mapping[str, Any]) -> str | None:
    stored = constants.get("".join(node.input[1:2]))
    if node.op_type not in ("Pad", "Pow") or stored is None or stored.external_data:
        return None  # weights in a file of their own are not read
    second = constant_input(node, 1, constants)
    if node.op_type == "Pad" and (second < 0).any():
        return "with negative pads"
    if node.op_type == "Pow" and second.dtype.kind == "i" and version < (10, 8):
        return "with an integer as the exponent"
    return None


def _rare_attribute(version: Version, node: Any) -> str | None:
    attributes = attributes_of(node)
    coordinates = attributes.get("coordinate_transformation_mode", b"half_pixel")
    reduces = attributes.get("reduction", b"none") != b"none"
    match node.op_type:
        case "AveragePool" | "LpPool" | "MaxPool" if {*attributes.get("dilations", ())} - {1}:
            return "with dilations"
        case "BatchNormalization" | "LayerNormalization" | "MaxPool" if any(node.output[1:]):
            return "with more than one output"
        case "Einsum" if attributes.get("equation", b"") != attributes.get("equation", b"").lower():
            return "with capitals in its equation"
        case "LSTM" if attributes.get("layout") or attributes.get("input_forget"):
            return "with layout or input_forget set"
        case "Pad" if attributes.get("mode") == b"wrap" and version < (10, 0):
            return "in wrap mode"
        case "Resize" if coordinates not in _COORDINATE_MODES.split():
            return f"with the coordinates {coordinates.decode(errors='replace')}"
        case "Resize" if attributes.get("antialias"):
            return "with antialiasing"
        case "Resize" if attributes.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
            return "if it keeps the aspect ratio"
        case "ScatterElements" if reduces and version < (10, 0):
            return "with a reduction"
        case "ScatterND" if reduces:
            return "with a reduction"
    return None
