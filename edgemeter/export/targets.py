"""The boards that we export for, as data."""

from dataclasses import dataclass

from edgemeter.errors import UsageError


@dataclass(frozen=True)
class OnnxLimits:
    runtime: str  # for messages
    opset: int
    ir_version: int
    operators: frozenset[str] | None = None  # None: all of the opset
    for_cpu: bool = True  # False where the same file also goes to a GPU

    def has(self, op_type: str) -> bool:
        return self.operators is None or op_type in self.operators


@dataclass(frozen=True)
class Target:
    name: str
    formats: tuple[str, ...]  # those written by default
    precisions: tuple[str, ...]
    onnx: OnnxLimits


# What TensorRT 8.2's ONNX parser imports, of opset 13. onnxruntime 1.10 runs all of these too.
_TENSORRT_8_2 = """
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
    Where
"""

TARGETS = {
    target.name: target
    for target in (
        Target(
            name="host",
            formats=("onnx",),
            precisions=("fp32",),
            onnx=OnnxLimits("onnxruntime 1.17", opset=20, ir_version=9),
        ),
        Target(
            name="jetson-tx1",
            formats=("onnx",),
            precisions=("fp32",),
            onnx=OnnxLimits("TensorRT 8.2", 13, 7, frozenset(_TENSORRT_8_2.split()), False),
        ),
    )
}


def target_named(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise UsageError(f"There is no target {name}. Choose from {', '.join(TARGETS)}.")
    return TARGETS[name.lower()]
