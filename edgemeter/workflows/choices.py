"""Settles which formats and precisions a target gets, from what the user asked for."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import FILE_BACKENDS
from edgemeter.backends.targets import HOST, TARGETS, Target, target_for
from edgemeter.devices.board.connection import Device
from edgemeter.errors import UsageError
from edgemeter.options.export import ExportOptions, Int8Options
from edgemeter.progress import Progress
from edgemeter.schemas.enums import Format, Precision


def choose_files(target: Target, options: ExportOptions) -> tuple[list[Format], list[Precision]]:
    """The formats and precisions to write. Refuses options that contradict each other."""
    asked = options.formats or [*target.usual_formats, *options.guest_formats]
    formats = list(map(Format, _require_offered("format", asked, target.formats, target)))
    precisions = _choose_precisions(target, options.precisions, formats)
    _check_calibration(target, formats, precisions, options.int8)
    # A compiled format is made afterwards, from the files that its backend's limits are for.
    sources = {each.format: each.releases[0].limits.FORMAT for each in target.backends}
    return list(dict.fromkeys(sources[each] for each in formats)), precisions


def exports_for(
    devices: Sequence[Device], options: ExportOptions, progress: Progress
) -> list[ExportOptions]:
    """The options of each bundle that a model needs, to run in all the devices' runtimes."""
    for device in devices:
        for backend in device.backends:
            options = backend.options_on(device.facts, options)
    if options.target:
        return [replace(options, guest_formats=_guest_formats(devices, options))]
    users: dict[str, list[Device]] = {}
    for device in devices:
        for target in targets_for(device, options):
            users.setdefault(target.name, []).append(device)
    targets = [TARGETS[name] for name in users]
    return [
        replace(
            options_for(each, targets, options, progress),
            guest_formats=_guest_formats(users[each.name], options),
        )
        for each in targets
    ]


def _guest_formats(devices: Sequence[Device], options: ExportOptions) -> list[Format]:
    """The formats of runtimes that no board ships, where a device has one and should use it."""
    wanted = {
        each.format
        for device in devices
        for each in device.backends
        if each.is_guest and each.is_fed(options)
        if each.name in (*device.required, *device.brought) or each.is_wanted(device.facts)
    }
    return [each for each in Format if each in wanted]


def targets_for(device: Device, options: ExportOptions) -> list[Target]:
    """The targets that a device's runtimes need, one for each runtime that will get files."""
    backends = [each for each in FILE_BACKENDS.values() if each.name in device.facts.runtimes]
    if not backends:  # it has only PyTorch, which needs a bundle's sample
        return [HOST]
    if not (fed := [each for each in backends if each.is_fed(options)]):
        if not options.formats:
            backends[0].require(options)
        raise UsageError(
            f"--format {','.join(options.formats or ())} leaves "
            f"{' and '.join(each.name for each in backends)} on {device.spec.name} nothing to run. "
            f"Add one of {', '.join(str(each.format) for each in backends)}."
        )
    return [target_for(device.facts, each) for each in fed]


def options_for(
    target: Target, targets: Sequence[Target], options: ExportOptions, progress: Progress
) -> ExportOptions:
    """The options for one of several targets, without what only the others have."""
    precisions, int8 = options.precisions, options.int8
    exotic = (Precision.INT8, Precision.FP16)
    if precisions and (
        lacking := [x for x in exotic if x in precisions and x not in target.precisions]
    ):
        precisions = [each for each in precisions if each not in lacking] or target.usual_precisions
        why = target.refusals.get(lacking[0], "")
        gets = f"{target.name} has no {lacking[0]}, so it gets {', '.join(precisions)} only."
        progress.note(f"{gets} {why}".strip())
    calibrates = any(each in exotic for each in precisions or target.usual_precisions)
    loses_int8 = Precision.INT8 in {*(options.precisions or ())} - {*(precisions or ())}
    if not calibrates and (loses_int8 or any(Precision.FP16 in x.precisions for x in targets)):
        int8 = replace(int8, calibration=None)  # it is for another target's files
    if loses_int8:
        int8 = replace(int8, keep_float=())
    elsewhere = {x for each in targets for x in each.formats} - set(target.formats)
    formats = [each for each in options.formats or () if each not in elsewhere] or None
    return replace(options, target=target.name, formats=formats, precisions=precisions, int8=int8)


def _require_offered(
    kind: str, asked: Sequence[str], offered: Sequence[str], target: Target
) -> Sequence[str]:
    """Return `asked`, or raise if it is empty or holds a value that the target does not offer."""
    for each in asked or ["(none)"]:
        if each not in offered:
            advice = (
                cast(Mapping[str, str], target.refusals).get(each)
                or f"Choose from {', '.join(offered)}."
            )
            raise UsageError(f"{target.name} has no {kind} {each}. {advice}")
    return asked


def _choose_precisions(
    target: Target, asked: Sequence[str] | None, formats: Sequence[Format]
) -> list[Precision]:
    def readers(precision: Precision) -> list[Backend]:
        return [each for each in target.backends if precision in each.precisions]

    def is_read(precision: Precision) -> bool:
        return precision == Precision.FP32 or any(x.format in formats for x in readers(precision))

    if asked is None:
        return list(filter(is_read, target.usual_precisions))
    chosen = list(map(Precision, _require_offered("precision", asked, target.precisions, target)))
    for each in itertools.filterfalse(is_read, chosen):
        reader = readers(each)[0]
        raise UsageError(
            f"{each} is for {reader.title}, which reads {str(reader.format).upper()} files. "
            f"Add {reader.format} to --format."
        )
    # An fp16 file is made from the float32 one, which some runtimes also want in its place.
    return [Precision.FP32, *chosen] if chosen == [Precision.FP16] else chosen


def _check_calibration(
    target: Target,
    formats: Sequence[Format],
    precisions: Sequence[Precision],
    int8: Int8Options,
) -> None:
    if Precision.INT8 in precisions:
        if int8.calibration is None:
            raise UsageError(
                "int8 needs inputs to calibrate on. Add --calibration with a folder of photos like "
                "those the model will see (no labels needed), or an .npy of inputs."
            )
        return
    idle = ["--calibration"] if int8.calibration and Precision.FP16 not in precisions else []
    idle += ["--keep-float"] if int8.keep_float else []
    int8_only = [each.format for each in target.backends if each.precisions == (Precision.INT8,)]
    if idle := idle or [f"--format {each}" for each in formats if each in int8_only]:
        raise UsageError(
            f"{idle[0]} is for int8 files. Add --precision int8, or fp32,int8 for both."
        )
