"""Settles the formats and precisions of one bundle, from its target and the user's options."""

from collections.abc import Sequence

from edgemeter.backends.base import Processor
from edgemeter.backends.registry import FILE_BACKENDS
from edgemeter.boards.base import Target
from edgemeter.errors import UsageError
from edgemeter.options.export import ExportOptions, Int8Options
from edgemeter.schemas.bundle import ProgramRuntime
from edgemeter.schemas.enums import Format, Precision

_PREFERRED = (Precision.FP16, Precision.FP32, Precision.MIXED, Precision.INT8)


def formats_and_precisions(
    target: Target, options: ExportOptions
) -> tuple[list[Format], list[Precision]]:
    """The formats and precisions to export. Refuses options that contradict each other.

    A compiled format is made afterwards, so its source stands for it: tflite for edgetpu.
    """
    asked = options.formats or [*target.usual_formats, *options.extra_formats]
    _require_offered("format", asked, target.formats, target)
    formats = list(map(Format, asked))
    precisions = _choose_precisions(target, options.precisions, formats)
    _check_calibration(target, formats, precisions, options.int8)
    sources = {backend.format: backend.releases[0].limits.FORMAT for backend in target.backends}
    return list(dict.fromkeys(sources[name] for name in formats)), precisions


def program_runtimes(target: Target) -> list[ProgramRuntime]:
    """The runtimes and precisions that a bundle's infer.py may use, in its order of preference."""
    return [
        ProgramRuntime(
            name=backend.name,
            runner=backend.runner,
            format=backend.format,
            precisions=list(_PREFERRED if Precision.FP16 in backend.precisions else _PREFERRED[1:]),
            is_accelerator=backend.processor != Processor.CPU,
            builds_engines=bool(backend.engines),
            fp16_files_from=backend.engines.fp16_files_from if backend.engines else (),
        )
        for backend in reversed(FILE_BACKENDS.values())
        if backend in target.backends and backend.format
    ]


def _require_offered(
    kind: str, asked: Sequence[str], offered: Sequence[str], target: Target
) -> None:
    """Raise if `asked` is empty, or holds a value that the target does not offer."""
    if lacking := [name for name in asked or ["(none)"] if name not in offered]:
        reasons = {str(name): reason for name, reason in target.missing_precisions.items()}
        advice = reasons.get(lacking[0], f"Choose from {', '.join(offered)}.")
        raise UsageError(f"{target.name} has no {kind} {lacking[0]}. {advice}")


def _choose_precisions(
    target: Target, asked: Sequence[str] | None, formats: Sequence[Format]
) -> list[Precision]:
    readers = [backend for backend in target.backends if backend.format in formats]
    read = {Precision.FP32, *(precision for backend in readers for precision in backend.precisions)}
    if asked is None:
        return [precision for precision in target.usual_precisions if precision in read]
    _require_offered("precision", asked, target.precisions, target)
    chosen = list(map(Precision, asked))
    if unread := [precision for precision in chosen if precision not in read]:
        reader = next(backend for backend in target.backends if unread[0] in backend.precisions)
        raise UsageError(
            f"{unread[0]} is for {reader.name}, which reads {str(reader.format).upper()} files. "
            f"Add {reader.format} to --format."
        )
    if Precision.FP16 in chosen and Precision.FP32 not in chosen:
        return [Precision.FP32, *chosen]  # an fp16 file is made from the float32 one
    return chosen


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
    unused = ["--calibration"] if int8.calibration and Precision.FP16 not in precisions else []
    unused += ["--keep-float"] if int8.keep_float else []
    int8_only = [own.format for own in target.backends if own.precisions == (Precision.INT8,)]
    unused += [f"--format {name}" for name in formats if name in int8_only]
    if unused:
        raise UsageError(
            f"{unused[0]} is for int8 files. Add --precision int8, or fp32,int8 for both."
        )
