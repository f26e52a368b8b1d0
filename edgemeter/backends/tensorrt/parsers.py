"""What each version of TensorRT's ONNX parser takes, from onnx-tensorrt's source and manual.

`WRITTEN_FOR_*` are the limits on the files that we write, and `PARSER_*` those on any file.
"""

import sys
from dataclasses import replace
from functools import partial

from edgemeter.backends.tensorrt.refusals import Version, refused_by, refused_by_8_0, refused_by_8_2
from edgemeter.export.onnx.limits import OnnxLimits

# What TensorRT 8.2's ONNX parser imports, of opset 13. onnxruntime 1.10 runs all of these too.
_OPERATORS_8_2 = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast
    Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace
    Div Dropout Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor Gather GatherElements
    GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GRU
    HardSigmoid Identity If InstanceNormalization IsNaN LeakyRelu Less LessOrEqual Log LogSoftmax
    Loop LpNormalization LpPool LRN LSTM MatMul Max MaxPool Mean Min Mul Neg Not Or Pad Pow PRelu
    Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence RNN Round Scan
    ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign
    SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze
    Where QuantizeLinear DequantizeLinear
"""
_LACKS_8_0 = "Einsum GatherND IsNaN Round ScatterElements ScatterND Sign"
_ADDED_BY_8_5 = """
    GridSample MeanVarianceNormalization Mod NonMaxSuppression NonZero RandomNormal RandomUniform
    RoiAlign Shrink Trilu Xor
"""
_OPERATORS = frozenset(_OPERATORS_8_2.split())

WRITTEN_FOR_8_2 = OnnxLimits(
    "TensorRT 8.2",
    opset=13,
    ir_version=7,
    operators=_OPERATORS,
    extensions=False,
    local_functions=False,
    dynamic_shapes=False,
    missing_types=("uint8",),
    missing_kernels={
        "bool": "Add Div Equal Gather Mul Sub Where",
        **dict.fromkeys(("int32", "int64"), "MatMul Pow Relu TopK"),
    },
    has_int64=False,
    refuses=refused_by_8_2,
)
# Files for 8.5 keep to the forms that 8.2 takes, which every later version takes too.
WRITTEN_FOR_8_5 = replace(
    WRITTEN_FOR_8_2,
    runtime="TensorRT 8.5",
    casts_inputs=True,
    operators=_OPERATORS | {*_ADDED_BY_8_5.split()},
)

_ANY_IR = sys.maxsize  # every parser only logs a file's IR version
PARSER_8_0 = replace(
    WRITTEN_FOR_8_2,
    runtime="TensorRT 8.0",
    ir_version=_ANY_IR,
    operators=_OPERATORS - {*_LACKS_8_0.split()},
    refuses=refused_by_8_0,
)
PARSER_8_2 = replace(WRITTEN_FOR_8_2, ir_version=_ANY_IR, refuses=partial(refused_by, (8, 2)))


def _next_parser(
    earlier: OnnxLimits, version: Version, opset: int, adds: str, without_integers: str
) -> OnnxLimits:
    """The limits of a parser from 8.5 on, which `adds` operators to those of the `earlier` one."""
    operators = frozenset({*(earlier.operators or ()), *adds.split()})
    # uint8 is only for a model's inputs and outputs. The quantizers are judged by their zero point.
    without_uint8 = operators - {"Cast", "Identity", "QuantizeLinear", "DequantizeLinear"}
    return replace(
        earlier,
        runtime="TensorRT {}.{}".format(*version),
        opset=opset,
        operators=operators,
        local_functions=version >= (9, 0),
        has_int64=version >= (9, 0),
        missing_types=(),
        missing_kernels={
            "bool": "Add DepthToSpace Div GridSample Mul Resize SpaceToDepth Sub",
            "uint8": " ".join(sorted(without_uint8)),
            **dict.fromkeys(("int32", "int64"), without_integers),
        },
        refuses=partial(refused_by, version),
    )


PARSER_8_5 = _next_parser(
    PARSER_8_2,
    (8, 5),
    opset=17,
    adds=f"{_ADDED_BY_8_5} HardSwish OneHot RandomNormalLike RandomUniformLike Scatter Upsample",
    without_integers="ArgMax ArgMin Gemm MatMul Pow PRelu Relu TopK",
)
PARSER_8_6 = _next_parser(
    PARSER_8_5,
    (8, 6),
    opset=17,
    adds="GroupNormalization IsInf LayerNormalization",
    without_integers="Gemm MatMul Pow PRelu Relu",
)
PARSER_10_3 = _next_parser(
    PARSER_8_6,
    (10, 3),
    opset=20,
    adds="CastLike DeformConv Gelu Hardmax Mish",
    without_integers="Gemm MatMul Pow PRelu Relu",
)
PARSER_10 = _next_parser(  # the newest whose limits are known
    PARSER_10_3,
    (10, 15),
    opset=24,
    adds="""
        Attention BlackmanWindow HammingWindow HannWindow RMSNormalization RotaryEmbedding STFT
        TensorScatter
    """,
    without_integers="Gemm MatMul PRelu",
)
AFTER_8_5 = {
    "TensorRT 8.6 (JetPack 6.0)": PARSER_8_6,
    "TensorRT 10.3 (JetPack 6.1)": PARSER_10_3,
    PARSER_10.runtime: PARSER_10,
}
