"""The limits on an ONNX file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from edgemeter.export.limits import Limits
from edgemeter.schemas.enums import Format


class NodeContext(NamedTuple):
    """What a file says beside a node, by the names of its tensors."""

    opset: int
    constants: Mapping[str, Any]
    shapes: Mapping[str, tuple[int | None, ...] | None]  # as far as they can be inferred


@dataclass(frozen=True, kw_only=True)
class OnnxLimits(Limits):
    """The opsets, operators and features that one reader of ONNX files takes."""

    FORMAT = Format.ONNX

    opset: int
    ir_version: int
    operators: frozenset[str] | None = None  # None: all of the opset
    signed_weights: bool = True  # in int8; False avoids a kernel that can saturate
    extensions: bool = True  # onnxruntime's own operators
    local_functions: bool = True
    dynamic_shapes: bool = True
    missing_types: tuple[str, ...] = ()  # by numpy's names
    casts_inputs: bool = False  # whether an input may have a missing type, if it is only cast
    missing_kernels: Mapping[str, str] = field(default_factory=dict)  # a type -> operators
    has_int64: bool = True
    # How a node, of an operator that it has, is used in a way that it refuses.
    refuses: Callable[[Any, NodeContext], str | None] | None = None

    def admits(self, written_for: Self) -> bool:
        is_older = written_for.opset <= self.opset and written_for.ir_version <= self.ir_version
        has_all = self.operators is None or (written_for.operators or set()) <= self.operators
        return is_older and has_all

    def has(self, op_type: str) -> bool:
        return self.operators is None or op_type in self.operators
