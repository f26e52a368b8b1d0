"""Decides which bundles `run` exports of each model, for the runtimes that its devices have."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edgemeter.backends.base import Backend
from edgemeter.boards.base import Target
from edgemeter.boards.generic import HOST
from edgemeter.boards.registry import TARGETS
from edgemeter.devices.device import Device
from edgemeter.errors import UsageError
from edgemeter.options.export import ExportOptions
from edgemeter.planning.targets import target_for
from edgemeter.schemas.enums import Format, Precision

_CALIBRATED = (Precision.INT8, Precision.FP16)  # for fp16, real inputs show what would overflow


class ExportPlan(NamedTuple):
    """The options of each bundle to export, and a note for each precision that one goes without."""

    bundles: list[ExportOptions]
    notes: list[str]


def plan_exports(devices: Sequence[Device], options: ExportOptions) -> ExportPlan:
    """One bundle for each target that the devices' runtimes need, unless the options name one.

    Its formats and precisions are settled later, by `files.formats_and_precisions`.
    """
    for device in devices:  # compiled files must suit the oldest library of any device
        for compiler in filter(None, (backend.compiler for backend in device.backends)):
            options = replace(options, compile=compiler.options_for(device.facts, options.compile))
    if options.target:
        formats = _optional_formats(devices, options)
        return ExportPlan([replace(options, extra_formats=formats)], [])
    devices_by_target = defaultdict(list)
    for device in devices:
        for target in _targets_of(device, options):
            devices_by_target[target.name].append(device)
    targets = [TARGETS[name] for name in devices_by_target]
    plan = ExportPlan([], [])
    for target in targets:
        narrowed, note = options_for(target, targets, options)
        formats = _optional_formats(devices_by_target[target.name], options)
        plan.bundles.append(replace(narrowed, extra_formats=formats))
        plan.notes.extend([note] if note else [])
    return plan


def why_no_files(backend: Backend, options: ExportOptions) -> str | None:
    """Why an export with these options would write nothing that a runtime runs, if it would."""
    if not backend.releases:
        return None
    asked = {*(options.precisions or [Precision.FP32])}
    if Precision.FP16 in asked or not asked <= {*Precision}:  # a wrong name is refused later
        asked.add(Precision.FP32)
    if asked.isdisjoint(backend.precisions):
        precision = backend.precisions[0]
        calibration = ", with --calibration DATA" if precision.is_quantized else ""
        return (
            f"{backend.name} runs only {precision} files. "
            f"Add {precision} to --precision{calibration}."
        )
    exported = backend.releases[0].limits.FORMAT  # tflite for edgetpu, whose compiler reads that
    if options.formats and {backend.format, exported}.isdisjoint(options.formats):
        return (
            f"--format {','.join(options.formats)} leaves {backend.name} nothing to run. "
            f"Add {backend.format} to it."
        )
    return None


def _targets_of(device: Device, options: ExportOptions) -> list[Target]:
    """The target of each of a device's runtimes that will get files."""
    backends = [backend for backend in device.backends if backend.format]
    if not backends:  # it has only PyTorch, which needs a bundle's sample
        return [HOST]
    with_files = [backend for backend in backends if not why_no_files(backend, options)]
    if not with_files:
        raise UsageError(f"On {device.spec.name}, {why_no_files(backends[0], options)}")
    return [target_for(device.facts, backend) for backend in with_files]


def _optional_formats(devices: Sequence[Device], options: ExportOptions) -> list[Format]:
    """The formats to add to a target's usual ones, for optional runtimes such as ncnn."""
    wanted = {
        backend.format
        for device in devices
        for backend in device.backends
        if backend.is_worthwhile and not why_no_files(backend, options)
        if backend in (*device.named, *device.brought) or backend.is_worthwhile(device.facts)
    }
    return [name for name in Format if name in wanted]


def options_for(
    target: Target, targets: Sequence[Target], options: ExportOptions
) -> tuple[ExportOptions, str | None]:
    """The user's options narrowed to one of `targets`, without what only the others have.

    Also returns a note if that leaves out a precision.
    """
    precisions = options.precisions
    int8 = options.int8
    note = None
    lacking = [name for name in _CALIBRATED if name in {*(precisions or ())} - {*target.precisions}]
    if precisions and lacking:
        precisions = [name for name in precisions if name not in lacking] or target.usual_precisions
        reason = target.missing_precisions.get(lacking[0], "")
        note = f"{target.name} gets no {lacking[0]} files, but only {', '.join(precisions)}."
        note = f"{note} {reason}".strip()
    calibrates = any(name in _CALIBRATED for name in precisions or target.usual_precisions)
    loses_int8 = Precision.INT8 in lacking
    others_have_fp16 = any(Precision.FP16 in other.precisions for other in targets)
    if not calibrates and (loses_int8 or others_have_fp16):
        int8 = replace(int8, calibration=None)  # it is for another target's files
    if loses_int8:
        int8 = replace(int8, keep_float=())
    elsewhere = {name for other in targets for name in other.formats} - set(target.formats)
    formats = [name for name in options.formats or () if name not in elsewhere] or None
    own = replace(options, target=target.name, formats=formats, precisions=precisions, int8=int8)
    return own, note


def first_export(device: Device, precision: str | None) -> tuple[Backend, Precision]:
    """A device's first runtime, and the precision asked for or else its first one."""
    backend = device.backends[0]
    target = target_for(device.facts, backend)
    offered = [name for name in target.precisions if name in backend.precisions]
    if precision and precision not in offered:
        raise UsageError(
            f"{backend.name} on {device.spec.name} has no {precision}. "
            f"Choose from {', '.join(offered)}."
        )
    return backend, Precision(precision or offered[0])
