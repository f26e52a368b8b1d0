"""The rewrites after which every node has its ncnn layers."""

import itertools
import math
from functools import reduce

import numpy as np
import onnx_ir as ir

from edgemeter.export.graph.builder import Builder
from edgemeter.export.graph.nodes import (
    attribute,
    operand,
    operands,
    private_producer,
    result,
    unsupported,
)
from edgemeter.export.graph.values import (
    dtype_of,
    ints_of,
    is_constant,
    is_float,
    rank_of,
    scalar_of,
    shape_of,
)
from edgemeter.export.rewrites import LACKING, TIDYING, arithmetic, functions, plain_windows
from edgemeter.export.rewrites.engine import Replacement, rule
from edgemeter.export.rewrites.fallbacks import integers, rare
from edgemeter.export.rewrites.movement import slice_of
from edgemeter.export.rewrites.products import along_axis
from edgemeter.export.rewrites.windows import WINDOWS

_FORMULAS = ("Celu", "Elu", "PRelu", "Selu", "Sign", "Softplus", "Softsign")
_MAX_PIECES = 8  # of a Gather that is written as slices
_MAX_WHOLE_POWER = 16
_HUGE = 3.4e38


@rule("Mul")
def swish_from_its_formula(node: ir.Node, build: Builder) -> Replacement:
    for x, gate in itertools.permutations(operands(node)):
        if (sigmoid := private_producer(gate, "Sigmoid")) is not None and operand(sigmoid) is x:
            return build.op("Swish", x, like=(shape_of(x), dtype_of(x)))
    return None


@rule("Clip")
def computed_clip_as_min_and_max(node: ir.Node, build: Builder) -> Replacement:
    return None if arithmetic.clip_bounds(node) else arithmetic.clip_by_min_and_max(node, build)


@rule("Reciprocal")
def reciprocal_as_quotient(node: ir.Node, build: Builder) -> Replacement:
    """Write 1 / x. ncnn's own reciprocals are estimates."""
    return build.op("Div", 1.0, operand(node))


@rule("Pow")
def whole_power_as_product(node: ir.Node, build: Builder) -> Replacement:
    """Multiply out a whole power. ncnn's goes by the logarithm, which a negative number lacks."""
    x, power = operand(node), scalar_of(operand(node, 1))
    broadcasts = shape_of(x) != shape_of(result(node))
    if not power or power % 1 or abs(power) > _MAX_WHOLE_POWER or broadcasts:
        return None
    product = reduce(build.mul, [x] * abs(int(power)))
    return product if power > 0 else build.op("Reciprocal", product)


@rule("LogSoftmax")
def log_softmax_by_its_formula(node: ir.Node, build: Builder) -> Replacement:
    axes = [attribute(node, "axis")]
    shifted = build.op("Sub", operand(node), build.op("ReduceMax", operand(node), axes))
    total = build.op("ReduceSum", build.op("Exp", shifted), axes)
    return build.op("Sub", shifted, build.op("Log", total))


@rule("Equal", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison_by_greater(node: ir.Node, build: Builder) -> Replacement:
    a, b = operands(node)
    above, below = build.op("Greater", a, b), build.op("Greater", b, a)
    if node.op_type == "Less":
        return below
    opposites = {"GreaterOrEqual": below, "LessOrEqual": above}
    return build.op("Not", opposites.get(node.op_type) or build.op("Or", above, below))


@rule("Where")
def choice_by_min_and_max(node: ir.Node, build: Builder) -> Replacement:
    """Write Where as a Max, with the other side pushed down. A product would turn inf to NaN."""
    condition, *sides = (build.cast(x, np.float32) for x in operands(node))
    sign = build.add(build.mul(condition, 2.0), -1.0)
    sign = build.op("Min", sign, 1.0)  # or the factors would be merged, and overflow
    limits = build.mul(sign, _HUGE), build.mul(sign, -_HUGE)
    chosen = build.op("Max", *(build.op("Min", *pair) for pair in zip(sides, limits, strict=True)))
    return build.cast(chosen, dtype_of(result(node)))


@rule("ArgMax", "ArgMin")
def position_by_comparing(node: ir.Node, build: Builder) -> Replacement:
    """Find the first extreme as the one with the most places after it."""
    x = build.cast(operand(node), np.float32)
    x = x if node.op_type == "ArgMax" else build.mul(x, -1.0)
    axis = attribute(node, "axis")
    length = shape_of(x)[axis]
    is_largest = build.op("GreaterOrEqual", x, build.op("ReduceMax", x, [axis]))
    after = np.arange(length)[::-1].reshape(-1, *[1] * (rank_of(x) - axis - 1))
    most = build.op("ReduceMax", build.mul(build.cast(is_largest, np.float32), after), [axis])
    position = build.cast(build.op("Sub", length - 1.0, most), dtype_of(result(node)))
    return build.reshape(position, shape_of(result(node)))


@rule("Gather")
def constant_gather_as_slices(node: ir.Node, build: Builder) -> Replacement:
    """Write a Gather of constant indices as a few slices, or else as a matrix of ones and zeros."""
    x, indices = operands(node)
    axis = attribute(node, "axis", 0)
    if not is_constant(indices) or rank_of(indices) != 1:
        return None
    places = np.array(ints_of(indices)) % shape_of(x)[axis]
    runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
    if len(runs) <= _MAX_PIECES or not is_float(x) or len(runs) ** 2 < shape_of(x)[axis]:
        pieces = [build.slice(x, axis, int(run[0]), int(run[-1]) + 1) for run in runs]
        return build.concat(pieces, axis)
    return along_axis(build, x, axis, np.eye(shape_of(x)[axis], dtype="f")[places])


@rule("Slice")
def strided_slice_by_reshaping(node: ir.Node, build: Builder) -> Replacement:
    """Write a Slice with a step of n as a Reshape into groups of n, and a Slice of one of each."""
    x = operand(node)
    shape = shape_of(result(node))
    if (cut := slice_of(node)) is None or cut[3] == 1:
        return None
    axis, start, _, step = cut
    span = shape[axis] * step
    if (missing := span - shape_of(x)[axis]) > 0:
        x = build.pad(x, (np.eye(2 * len(shape), dtype=int)[len(shape) + axis] * missing).tolist())
    first = min(start, shape_of(x)[axis] - span)
    covered = build.slice(x, axis, first, first + span)
    groups = build.reshape(covered, (*shape[: axis + 1], step, *shape[axis + 1 :]))
    return build.reshape(build.slice(groups, axis + 1, start - first, start - first + 1), shape)


@rule("Normalize")
def norm_of_maps_as_group_norm(node: ir.Node, build: Builder) -> Replacement:
    """Write a norm over planes, groups of them or a whole map as a group norm of the map."""
    x = operand(node)
    axes = attribute(node, "axes")
    shape = shape_of(x)
    if len(shape) < 4 or len(axes) < 2 or axes != list(range(axes[0], len(shape))):
        return None
    like = ((1, math.prod(shape[:-2]), *shape[-2:]), dtype_of(x))
    given = {"num_groups": math.prod(shape[: axes[0]]), "epsilon": attribute(node, "epsilon")}
    y = build.op("GroupNormalization", build.reshape(x, like[0]), like=like, **given)
    return build.reshape(y, shape)


@rule(*WINDOWS, "GridSample", "Resize")
def one_sample_at_a_time(node: ir.Node, build: Builder) -> Replacement:
    """Take a batch apart, since ncnn has none. Where no weights are read, it joins the channels."""
    x = operand(node)
    shape = shape_of(result(node))
    if len(shape) != 4 or shape[0] == 1 or len(node.outputs) > 1:
        return None
    if node.op_type.endswith("Pool") or (node.op_type == "Resize" and len(node.inputs) == 4):
        sizes = (1, shape[0] * shape[1], *shape[2:])
        rest = [None, None, sizes] if node.op_type == "Resize" else []
        y = build.again(node, build.reshape(x, (1, -1, *shape_of(x)[2:])), *rest)
        return build.reshape(y, shape)
    batched = operands(node)[: 2 if node.op_type == "GridSample" else 1]
    samples = ([build.slice(x, 0, index, index + 1) for x in batched] for index in range(shape[0]))
    return build.concat([build.again(node, *sample) for sample in samples], 0)


@rule("GridSample")
def reflect_the_grid(node: ir.Node, build: Builder) -> Replacement:
    """Fold the grid into -1..1 first, since ncnn reflects a far point only once."""
    if attribute(node, "padding_mode") != "reflection":
        return None
    if attribute(node, "mode", "linear").endswith("cubic"):
        raise unsupported(node, "ncnn's bicubic sampling does not reflect as PyTorch's does")
    turns = build.add(build.mul(operand(node, 1), 0.25), 0.25)  # of the period, which is 4
    within = build.op("Sub", turns, build.op("Floor", turns))
    grid = build.op("Sub", 1.0, build.op("Abs", build.add(build.mul(within, 4.0), -2.0)))
    return build.again(node, operand(node), grid, padding_mode="border")


@rule("Resize")
def interpolate_between_two(node: ir.Node, build: Builder) -> Replacement:
    """Double a side of length 1, past which ncnn's bilinear resizing would read."""
    x = operand(node)
    if attribute(node, "mode") != "linear" or rank_of(x) != 4 or 1 not in shape_of(x)[2:]:
        return None
    return build.again(node, build.concat([x, x], shape_of(x).index(1, 2)))


def _rises(hard_sigmoid: ir.Node) -> bool:
    return bool(attribute(hard_sigmoid, "alpha", 0.2) > 0)


RULES = [
    swish_from_its_formula,
    functions.activation_by_its_formula.only(*_FORMULAS),
    # ncnn's layer takes the slope to be positive.
    functions.activation_by_its_formula.only("HardSigmoid").unless(_rises),
    computed_clip_as_min_and_max,
    reciprocal_as_quotient,
    whole_power_as_product,
    log_softmax_by_its_formula,
    comparison_by_greater,
    choice_by_min_and_max,
    position_by_comparing,
    reflect_the_grid,
    integers.remainder_by_division,
    rare.function_by_its_formula.only("Sinh", "Cosh"),
    *LACKING,
    plain_windows.pool_without_ceil_mode,
    *TIDYING,
]
# Tidying would undo these.
LAST_RULES = [
    constant_gather_as_slices,
    strided_slice_by_reshaping,
    norm_of_maps_as_group_norm,
    interpolate_between_two,
    one_sample_at_a_time,
]
