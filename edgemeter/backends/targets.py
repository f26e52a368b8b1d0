"""The targets: each is a named list of runtimes with versions, as a board ships them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from edgemeter.backends.base import Backend, LayerRates, Release
from edgemeter.backends.edgetpu import EDGE_TPU
from edgemeter.backends.ncnn import NCNN_2025_05, NO_INT8_IN_NCNN
from edgemeter.backends.onnxruntime import (
    ONNXRUNTIME_1_10,
    ONNXRUNTIME_1_14,
    ONNXRUNTIME_1_17,
    ONNXRUNTIME_ON_ARM,
)
from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS
from edgemeter.backends.tensorrt import NO_INT8_ON_TX1, TENSORRT_8_2, TENSORRT_8_5
from edgemeter.backends.tflite import LITERT, TFLITE_2_5
from edgemeter.device_agents.raspberry_pi import MODEL as RASPBERRY_PI
from edgemeter.errors import UsageError
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.results import DeviceFacts


@dataclass(frozen=True)
class Target:
    """A named set of runtime versions that a bundle is exported for.

    Of runtimes that read one format, the first sets its limits.
    """

    name: str
    releases: tuple[Release, ...]
    extras: tuple[Release, ...] = ()  # that it does not come with, for other values of --format
    refusals: Mapping[Precision, str] = field(default_factory=dict)  # why it lacks a precision
    # Whether a device is this board. None for a target that suits any board with its runtimes.
    recognises: Callable[[DeviceFacts], bool] | None = None
    # For the doctor: from what a shell reports to the board's name, if it is this board.
    identify: Callable[[Mapping[str, str]], str | None] = lambda shell: None
    system_upgrade: str | None = None

    @property
    def backends(self) -> list[Backend]:
        return [BACKENDS[each.runtime] for each in (*self.releases, *self.extras)]

    @property
    def limits(self) -> dict[Format, Any]:
        """The limits that files of each format must keep to."""
        return {x.limits.FORMAT: x.limits for x in reversed((*self.releases, *self.extras))}

    @property
    def read_limits(self) -> dict[Format, Any]:
        """The limits on files of each format that another tool wrote."""
        return self.limits | {x.reads.FORMAT: x.reads for x in self.releases if x.reads}

    @property
    def cpu_limits(self) -> dict[str, Any]:
        """The limits of each CPU runtime whose format's files are written for a GPU, by its name.

        Such a runtime gets files of its own.
        """
        general = self.limits
        return {
            x.runtime: x.limits
            for x in self.releases
            if x.limits.for_cpu and not general[x.limits.FORMAT].for_cpu
        }

    @property
    def rates(self) -> LayerRates:
        """What layers cost on its CPU. ncnn's rates stand in for those of today's runtimes."""
        return next(each.rates for each in (*self.releases, NCNN_2025_05) if each.rates)

    @property
    def formats(self) -> list[Format]:
        """The formats that may be asked for."""
        return [each for each in Format if any(x.format == each for x in self.backends)]

    @property
    def usual_formats(self) -> list[Format]:
        """The formats written by default. Only the first must succeed."""
        return list(dict.fromkeys(each.limits.FORMAT for each in self.releases))

    @property
    def precisions(self) -> list[Precision]:
        """The precisions that may be asked for."""
        run = {precision for each in self.backends for precision in each.precisions}
        return [each for each in Precision if each in run and each not in self.refusals]

    @property
    def usual_precisions(self) -> list[Precision]:
        """The precisions written by default: those that are not quantized."""
        return [each for each in self.precisions if not each.is_quantized]


def _version(facts: DeviceFacts, release: Release) -> tuple[int, ...]:
    """The device's version of the release's runtime; empty if it has none."""
    return facts.versions[release.runtime].number if release.runtime in facts.versions else ()


def _is_coral(facts: DeviceFacts) -> bool:
    shipped = TFLITE_2_5.version
    return EDGE_TPU.runtime in facts.versions or _version(facts, TFLITE_2_5)[:2] == shipped


def _is_tx1(facts: DeviceFacts) -> bool:
    return () < _version(facts, TENSORRT_8_2) < TENSORRT_8_5.version


def _is_orin(facts: DeviceFacts) -> bool:
    return "Orin" in facts.board or _version(facts, TENSORRT_8_5) >= TENSORRT_8_5.version


def _coral(shell: Mapping[str, str]) -> str | None:
    model = shell.get("model", "")
    return f"Coral Dev Board ({model})" if "phanbell" in model.lower() else None


def _jetson(shell: Mapping[str, str]) -> str | None:
    return f"{shell.get('model', 'Jetson')}, L4T {shell['l4t']}" if "l4t" in shell else None


def _raspberry_pi(shell: Mapping[str, str]) -> str | None:
    return model if (model := shell.get("model", "")).startswith(RASPBERRY_PI) else None


HOST = Target("host", (ONNXRUNTIME_1_17, LITERT), extras=(NCNN_2025_05,))
_ALL = (
    HOST,
    Target(
        "coral",
        (EDGE_TPU, TFLITE_2_5),
        extras=(ONNXRUNTIME_1_14, NCNN_2025_05),
        recognises=_is_coral,
        identify=_coral,
        system_upgrade="Flash Mendel 5.3",
    ),
    Target(
        "jetson-tx1",
        (TENSORRT_8_2, ONNXRUNTIME_1_10),
        extras=(TFLITE_2_5, NCNN_2025_05),
        refusals={Precision.INT8: NO_INT8_ON_TX1},
        recognises=_is_tx1,
        identify=_jetson,
    ),
    Target(
        "jetson-orin",
        (TENSORRT_8_5, ONNXRUNTIME_ON_ARM),
        extras=(LITERT, NCNN_2025_05),
        recognises=_is_orin,
        identify=_jetson,
    ),
    Target(
        "raspberry-pi",
        (ONNXRUNTIME_ON_ARM, LITERT, NCNN_2025_05),
        recognises=lambda facts: facts.board.startswith(RASPBERRY_PI),
        identify=_raspberry_pi,
    ),
    # Any other board, by its runtime.
    Target("onnxruntime-1.14", (ONNXRUNTIME_1_14,), extras=(TFLITE_2_5, NCNN_2025_05)),
    Target("onnxruntime-1.10", (ONNXRUNTIME_1_10,), extras=(TFLITE_2_5, NCNN_2025_05)),
    Target("tflite-2.5", (TFLITE_2_5,), extras=(ONNXRUNTIME_1_10, NCNN_2025_05)),
    Target(
        "ncnn",
        (NCNN_2025_05,),
        extras=(ONNXRUNTIME_1_10, TFLITE_2_5),
        refusals={Precision.INT8: NO_INT8_IN_NCNN},
    ),
)
TARGETS = {target.name: target for target in _ALL}


def target_named(name: str) -> Target:
    if name.lower() not in TARGETS:
        raise UsageError(f"There is no target {name}. Choose from {', '.join(TARGETS)}.")
    return TARGETS[name.lower()]


def target_for(facts: DeviceFacts, backend: Backend) -> Target:
    """The target whose files best suit one of a device's runtimes."""
    if not backend.releases:
        return HOST
    others = [x for name, x in FILE_BACKENDS.items() if name in facts.runtimes and not x.is_guest]
    if backend.is_guest and others:
        return target_for(facts, others[0])
    release = backend.release_for(facts)
    holders = [
        each
        for each in TARGETS.values()
        if any((x.runtime, x.version) == (release.runtime, release.version) for x in each.releases)
    ]
    boards = [each for each in holders if each.recognises and each.recognises(facts)]
    return (boards or [each for each in holders if not each.recognises] or holders)[0]


def loads(facts: DeviceFacts, backend: Backend, target: str) -> bool:
    """Whether one of a device's runtimes can load files that were written for `target`."""
    if not backend.releases or target not in TARGETS:
        return True
    limits = backend.release_for(facts).limits
    written = TARGETS[target]
    return limits.admits(written.cpu_limits.get(backend.name, written.limits[limits.FORMAT]))
