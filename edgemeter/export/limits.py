"""The limits that a file must keep to, for one version of a runtime to load it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from edgemeter.schemas.enums import Format


@dataclass(frozen=True)
class OnnxLimits:
    """The opsets, operators and features that one reader of ONNX files takes."""

    FORMAT = Format.ONNX

    runtime: str  # for messages
    opset: int
    ir_version: int
    operators: frozenset[str] | None = None  # None: all of the opset
    for_cpu: bool = True  # False where the same file also goes to a GPU
    only_im2col: bool = False  # whether it has no other kernel for a convolution, as on Arm
    signed_weights: bool = True  # in int8; False avoids a kernel that can saturate
    extensions: bool = True  # local functions, and onnxruntime's own operators
    dynamic_shapes: bool = True
    missing_types: tuple[str, ...] = ()  # by numpy's names
    casts_inputs: bool = False  # whether an input may have a missing type, if it is only cast
    missing_kernels: Mapping[str, str] = field(default_factory=dict)  # a type -> operators
    has_int64: bool = True  # False: it computes such tensors in int32
    # (node, constants by name, opset) -> how an operator that it has is used in a way it refuses
    refuses: Callable[[Any, Mapping[str, Any], int], str | None] | None = None

    def admits(self, written_for: Self) -> bool:
        """Whether files that were written for other limits suit these."""
        is_older = written_for.opset <= self.opset and written_for.ir_version <= self.ir_version
        has_all = self.operators is None or (written_for.operators or set()) <= self.operators
        return is_older and has_all and (self.for_cpu or not written_for.for_cpu)

    def has(self, op_type: str) -> bool:
        """Whether the runtime has this operator."""
        return self.operators is None or op_type in self.operators


@dataclass(frozen=True)
class TfliteLimits:
    """The operators and features that one version of the TFLite interpreter takes."""

    FORMAT = Format.TFLITE

    runtime: str  # for messages
    versions: Mapping[str, int] | None = None  # each builtin's highest; None: all that exist
    # What a file's version numbers need not show:
    ranks: Mapping[str, int] = field(default_factory=dict)  # the highest, where a builtin has one
    broadcast_ranks: Mapping[str, int] = field(default_factory=dict)  # when inputs differ in shape
    missing_kernels: Mapping[str, str] = field(default_factory=dict)  # a type -> builtins
    has_int64: bool = False  # we write such tensors as int32
    slow_builtins: frozenset[str] = frozenset()  # some of whose forms run in plain reference code
    grouped_convolution: bool = True
    per_channel_dense: bool = True
    outside_buffers: bool = True  # weights stored after the flatbuffer
    edge_tpu: bool = False
    for_cpu: bool = True  # whether to restate float32 convolutions for a CPU's kernels

    def admits(self, written_for: Self) -> bool:
        """Whether files that were written for other limits suit these."""
        return self.versions is None or written_for.versions == self.versions

    def has(self, builtin: str) -> bool:
        """Whether the interpreter has this builtin operator."""
        return self.versions is None or builtin in self.versions


@dataclass(frozen=True)
class NcnnLimits:
    """The layers that one version of ncnn has."""

    FORMAT = Format.NCNN

    runtime: str  # for messages
    layers: frozenset[str]
    has_int64: bool = False  # it holds every number as a float
    for_cpu: bool = True  # whether to restate convolutions for its kernels

    def admits(self, written_for: Self) -> bool:
        """Whether files that were written for other limits suit these."""
        return written_for.layers <= self.layers


Limits = OnnxLimits | TfliteLimits | NcnnLimits
