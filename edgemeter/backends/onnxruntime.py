"""The backend for onnxruntime, on the CPU."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from edgemeter.backends.base import ON_32_BIT_ARM, Backend, Diagnosis, LayerRates, Rate, Release
from edgemeter.errors import EdgemeterError
from edgemeter.export.limits import Limits, OnnxLimits
from edgemeter.schemas.enums import Format
from edgemeter.schemas.results import DeviceFacts

NAME = "onnxruntime"
ONNXRUNTIME_1_17 = Release(NAME, (1, 17), OnnxLimits("onnxruntime 1.17", opset=20, ir_version=9))
ONNXRUNTIME_ON_ARM = replace(
    ONNXRUNTIME_1_17, limits=replace(cast(OnnxLimits, ONNXRUNTIME_1_17.limits), only_im2col=True)
)
ONNXRUNTIME_1_14 = Release(NAME, (1, 14), OnnxLimits("onnxruntime 1.14", opset=18, ir_version=8))
_NO_BYTES = "ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual Max Min TopK"
_LACKS_1_10 = {
    "int32": "Clip Gemm PRelu",
    "int64": "ArgMax ArgMin Gemm PRelu ReduceL1 ReduceL2 ReduceMean ReduceSumSquare",
    "uint8": _NO_BYTES,
    "int8": f"{_NO_BYTES} Where",
    "int16": f"{_NO_BYTES} Clip Neg Pad Where",
    "bool": "Where",
    "float64": "PRelu ReduceL1 ReduceL2 ReduceProd",
}
ONNXRUNTIME_1_10 = Release(
    NAME,
    (1, 10),
    OnnxLimits(
        "onnxruntime 1.10", opset=13, ir_version=7, missing_kernels=_LACKS_1_10, only_im2col=True
    ),
    LayerRates(Rate(0.32, 1, 2.5), winograd=Rate(0.19, 15, 8), depthwise=Rate(0.6, 15, 0)),
)
# The highest opset and IR version that each version reads, from its compatibility table.
NEWEST_READ: dict[tuple[int, ...], tuple[int, int]] = {
    (1, 10): (15, 8),
    (1, 11): (16, 8),
    (1, 12): (17, 8),
    (1, 13): (17, 8),
    (1, 14): (18, 8),
    (1, 15): (19, 9),
    (1, 16): (19, 9),
    (1, 17): (20, 9),
}


class OnnxRuntime(Backend):
    name = title = NAME
    runner = "onnx_runtime:OnnxRunner"
    format = Format.ONNX
    releases = (ONNXRUNTIME_1_17, ONNXRUNTIME_1_14, ONNXRUNTIME_1_10)
    comes_as_wheel = True

    def identity_model(self) -> bytes:
        from onnx import TensorProto, helper

        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "empty", [x], [y])
        opsets = [helper.make_opsetid("", 13)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=7).SerializeToString()

    def limits_on(self, facts: DeviceFacts) -> Limits | None:
        number = facts.versions[NAME].number
        if number not in NEWEST_READ:
            return None
        opset, ir_version = NEWEST_READ[number]
        own = ONNXRUNTIME_1_10.limits if number == (1, 10) else ONNXRUNTIME_1_17.limits
        runtime = "{} {}.{}".format(NAME, *number)
        return replace(cast(OnnxLimits, own), runtime=runtime, opset=opset, ir_version=ir_version)

    def wheels(self, facts: DeviceFacts) -> Sequence[str]:
        if facts.is_32_bit_arm:
            raise EdgemeterError(f"Cannot bring {NAME} to {facts.name}. {ON_32_BIT_ARM}")
        return super().wheels(facts)

    def diagnose(self, found: Diagnosis) -> None:
        if self.name in found.missing and not found.is_32_bit_arm:
            found.remedies.append(
                "For onnxruntime on the CPU, add --bring onnxruntime to `run` or `bench`."
            )
