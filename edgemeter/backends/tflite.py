"""The backend for TFLite and its successor LiteRT, on the CPU."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgemeter.backends.base import Backend, LayerRates, Rate, Release
from edgemeter.export.limits import Limits, TfliteLimits
from edgemeter.runtimes.base import version_number
from edgemeter.schemas.enums import Format
from edgemeter.schemas.results import DeviceFacts

NAME = "tflite"


# Each builtin's highest version. A test compares these tables with the real interpreter.
_TFLITE_2_5_BY_VERSION = {
    9: "FULLY_CONNECTED",
    6: "DEPTHWISE_CONV_2D",
    5: "CONV_2D GATHER SLICE STRIDED_SLICE SUB TRANSPOSE",
    4: """BATCH_MATMUL DEQUANTIZE LSTM MAXIMUM MINIMUM MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
        SPLIT SVDF UNPACK""",
    3: """ABS ADD AVERAGE_POOL_2D BATCH_TO_SPACE_ND BIDIRECTIONAL_SEQUENCE_LSTM
        BIDIRECTIONAL_SEQUENCE_RNN BROADCAST_TO CONCATENATION EMBEDDING_LOOKUP EQUAL FILL GATHER_ND
        LOGISTIC MAX_POOL_2D MEAN NOT_EQUAL PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6
        REVERSE_V2 RNN SOFTMAX SPACE_TO_BATCH_ND SPARSE_TO_DENSE TANH TRANSPOSE_CONV
        UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN""",
    2: """ARG_MAX ARG_MIN DEPTH_TO_SPACE DIV FAKE_QUANT FLOOR_DIV GREATER GREATER_EQUAL
        L2_NORMALIZATION LEAKY_RELU LESS LESS_EQUAL LOG_SOFTMAX MIRROR_PAD QUANTIZE RSQRT SELECT
        SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SQUEEZE SUM TILE TOPK_V2""",
    1: """ADD_N CALL_ONCE CAST CEIL COMPLEX_ABS CONV_3D COS CUMSUM DENSIFY ELU
        EMBEDDING_LOOKUP_SPARSE EXP EXPAND_DIMS FLOOR FLOOR_MOD HARD_SWISH HASHTABLE HASHTABLE_FIND
        HASHTABLE_IMPORT HASHTABLE_LOOKUP HASHTABLE_SIZE IF IMAG L2_POOL_2D
        LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LSH_PROJECTION
        MATRIX_DIAG MATRIX_SET_DIAG NEG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 ONE_HOT POW
        PRELU RANGE RANK REAL REDUCE_ANY REDUCE_PROD RELU_N1_TO_1 RESHAPE REVERSE_SEQUENCE RFFT2D
        ROUND SCATTER_ND SEGMENT_SUM SELECT_V2 SHAPE SIN SKIP_GRAM SQRT SQUARE UNIQUE WHERE WHILE
        ZEROS_LIKE""",
}


_TFLITE_2_5_BY_RANK = {
    4: "BATCH_MATMUL L2_NORMALIZATION PAD PADV2",
    5: "SLICE STRIDED_SLICE TRANSPOSE",
}


_TFLITE_2_5_BY_BROADCAST_RANK = {
    4: """ADD EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR
        MUL NOT_EQUAL POW PRELU SELECT_V2 SQUARED_DIFFERENCE""",
    5: "DIV MAXIMUM MINIMUM SUB",
}


_NO_INTEGERS = """ABS BATCH_MATMUL CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC LOG_SOFTMAX RELU
    RELU6 RELU_N1_TO_1 ROUND RSQRT SIN SQRT SQUARE TANH"""
_NO_INT64 = f"{_NO_INTEGERS} ADD ARG_MAX ARG_MIN DIV FLOOR_DIV MUL POW SQUARED_DIFFERENCE"
_NO_BYTES = "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD LOG NEG POW ROUND SIN SQRT SQUARE"
_TFLITE_2_5_LACKS = {
    "int32": _NO_INTEGERS,
    "int64": _NO_INT64,
    "int8": f"{_NO_BYTES} CAST DIV",
    "uint8": f"{_NO_BYTES} ABS BATCH_MATMUL ELU RSQRT",
    "bool": f"""{_NO_INT64} FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM MEAN MINIMUM
        NEG PAD REDUCE_MAX REDUCE_MIN REDUCE_PROD SUB SUM TOPK_V2""",
}


def _by_name(table: Mapping[int, str]) -> dict[str, int]:
    return {name: number for number, names in table.items() for name in names.split()}


LIMITS_2_5 = TfliteLimits(
    "TFLite 2.5",
    versions=_by_name(_TFLITE_2_5_BY_VERSION),
    ranks=_by_name(_TFLITE_2_5_BY_RANK),
    broadcast_ranks=_by_name(_TFLITE_2_5_BY_BROADCAST_RANK),
    missing_kernels=_TFLITE_2_5_LACKS,
    slow_builtins=frozenset({"ADD", "DIV", "MEAN", "PAD", "SUB", "SUM"}),
    grouped_convolution=False,
    per_channel_dense=False,
    outside_buffers=False,
)


_RATES_2_5 = LayerRates(Rate(0.42, 1.5, 4), winograd=Rate(0.23, 15, 12), depthwise=Rate(2.3, 0, 0))
TFLITE_2_5 = Release(NAME, (2, 5), LIMITS_2_5, _RATES_2_5)
LITERT = Release(NAME, (2, 17), TfliteLimits("LiteRT"))


class Tflite(Backend):
    name, title = NAME, "TFLite"
    runner = "tflite:TfliteRunner"
    format = Format.TFLITE
    releases = (LITERT, TFLITE_2_5)
    comes_as_wheel = True
    shares_process = False  # libedgetpu works only with the TFLite that it was built against

    def limits_on(self, facts: DeviceFacts) -> Limits | None:
        return LIMITS_2_5 if facts.versions[NAME].number <= TFLITE_2_5.version else None

    def identity_model(self) -> bytes:
        from edgemeter.export.tflite.flatbuffer import FlatModel

        model = FlatModel()
        x = model.tensor("x", [1], np.dtype(np.float32))
        return model.finish([x], [x])

    def wheels(self, facts: DeviceFacts) -> Sequence[str]:
        """LiteRT where it loads, and else tflite-runtime. LiteRT's tags understate its glibc."""
        is_new = version_number(facts.glibc) >= (2, 34) and version_number(facts.python) >= (3, 9)
        is_new = is_new and not facts.is_32_bit_arm
        return ["ai-edge-litert" if is_new else "tflite-runtime", *super().wheels(facts)[1:]]

    def why_bring(self, facts: DeviceFacts) -> str | None:
        own = facts.versions.get(NAME)
        is_old = own is not None and own.number <= TFLITE_2_5.version
        if is_old and facts.is_arm and version_number(facts.python) >= (3, 7):
            return "newer versions have XNNPACK, whose float32 kernels need fewer instructions"
        return None
