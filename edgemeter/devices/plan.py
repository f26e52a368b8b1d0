"""Decides what each device measures, and refuses what cannot work before anything runs."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgemeter.devices.agent import LOCAL
from edgemeter.devices.lone_files import NO_TARGET, Shape, bundle_of
from edgemeter.devices.probe import target_for
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import EDGE_TPU, Bundle, ModelFile
from edgemeter.export.foreign import KINDS
from edgemeter.export.targets import NO_INT8_ON_TX1
from edgemeter.progress import Progress
from edgemeter.reports.results import DeviceFacts
from edgemeter.runtimes.registry import FILE_RUNTIMES, RUNNERS, TENSORRT, TORCH
from edgemeter.runtimes.tensorrt_engines import FIRST_STRONGLY_TYPED


@dataclass(frozen=True)
class Job:
    """One model in one runtime and precision. It becomes one result."""

    bundle: Bundle
    runtime: str
    precision: str
    files: list[ModelFile]  # the whole model and its blocks; none for eager torch


def open_bundles(
    paths: Sequence[Path], input_shapes: Sequence[Shape], scratch: Path, progress: Progress
) -> list[list[Bundle]]:
    """The bundles of each model, which differ in their targets. A lone file is a model."""
    if not paths:
        raise UsageError("There is nothing to measure. Give a bundle from `edgemeter export`.")
    paths = list(dict.fromkeys(map(Path, paths)))
    files = [x for x in paths if x.is_file() or (x.suffix.lower() in KINDS and not x.exists())]
    if input_shapes and not files:
        raise UsageError(
            "--input-shape is for .onnx and .tflite files; a bundle's shapes are fixed. "
            "Give it to `edgemeter export`."
        )
    uses = Counter(each.name for each in files)
    models: dict[str, dict[str, Bundle]] = {}
    for folder in paths:
        if folder in files:
            name = folder.name if uses[folder.name] == 1 else str(folder)
            models.setdefault(name, {})[NO_TARGET] = bundle_of(
                folder, name, input_shapes, scratch, progress
            )
            continue
        bundle = Bundle.open(folder)
        name, target = bundle.manifest.model.name, bundle.manifest.target
        first = models.setdefault(name, {}).setdefault(target, bundle)
        if not first.folder.samefile(folder):
            raise UsageError(
                f"{first.folder} and {folder} both hold a model named {name!r} for {target}, so "
                "one's results would replace the other's. Measure them into separate folders."
            )
    return [list(targets.values()) for targets in models.values()]


def runtimes_by_device(
    devices: Sequence[str], runtimes: Sequence[str] | None
) -> dict[str, list[str]]:
    """The runtimes that each device must have. None named means whichever it has."""
    named = list(dict.fromkeys(each.strip().lower() for each in runtimes or ()))
    for runtime in named:
        if runtime not in RUNNERS:
            raise UsageError(f"There is no runtime {runtime!r}. Choose from {', '.join(RUNNERS)}.")
    if not devices:
        raise UsageError("There is no device to measure on. Name one, such as local.")
    remote = [each for each in named if each != TORCH]
    if TORCH in named and LOCAL not in devices:
        raise UsageError(
            "The torch runtime runs on the local machine only. Add --device local, or leave it out."
        )
    if named and not remote and set(devices) != {LOCAL}:
        raise UsageError(
            "The torch runtime runs on the local machine only, which leaves the other devices "
            f"nothing to run. Add one of {', '.join(FILE_RUNTIMES)} to --runtime."
        )
    return {device: named if device == LOCAL else remote for device in devices}


def plan_jobs(
    models: list[list[Bundle]],
    facts: DeviceFacts,
    named: list[str],
    in_torch: Collection[str],
    progress: Progress,
) -> list[Job]:
    """With no runtime `named`: all that suit, and torch for the models named in `in_torch`."""
    jobs = []
    for bundles in models:
        manifest = bundles[0].manifest
        runtimes = named or [each for each in FILE_RUNTIMES if each in facts.runtimes]
        chosen = {runtime: _bundle_for(facts, runtime, bundles) for runtime in runtimes}
        found = [job for runtime, each in chosen.items() if each for job in _jobs_in(each, runtime)]
        found = [_for_engines(job, facts) if job.runtime == TENSORRT else job for job in found]
        if TENSORRT in runtimes and not chosen[TENSORRT] and _is_quantized(bundles):
            why = "edgemeter builds engines in fp32 and fp16 only."
            why = NO_INT8_ON_TX1 if "compute 5.3" in facts.runtimes[TENSORRT] else why
            message = f"{manifest.model.name} does not run in {TENSORRT} on {facts.name}. {why}"
            if named or not found:
                raise EdgemeterError(message)
            progress.note(message)
        for runtime in (runtime for runtime, each in chosen.items() if not each):
            if too_new := [each for each in bundles if _jobs_in(each, runtime)]:
                unfit = "does not suit the GPU of" if runtime == TENSORRT else "is too new for"
                message = (
                    f"{too_new[0].folder} was exported for the host target, which {unfit} "
                    f"{facts.name} ({runtime} {facts.runtimes[runtime]}). "
                    f"Export the model with --target {target_for(facts, runtime)}."
                )
                if named or not found:
                    raise EdgemeterError(message)
                progress.warn(message)
            elif named and manifest.target != NO_TARGET:
                raise _no_file(bundles[0], [runtime], facts)
            elif runtime == EDGE_TPU and found and not named:
                progress.note(str(_no_file(bundles[0], [runtime], facts)))
        if not found:
            raise _no_file(bundles[0], runtimes, facts)
        has_torch = facts.name == LOCAL and TORCH in facts.runtimes
        if not named and has_torch and manifest.model.name in in_torch:
            found += _jobs_in(found[0].bundle, TORCH)
        jobs += found
    return jobs


def _is_quantized(bundles: list[Bundle]) -> bool:
    precisions = {
        x.precision for each in bundles for x in each.manifest.files if x.format == "onnx"
    }
    return "int8" in precisions and "fp32" not in precisions


def _for_engines(job: Job, facts: DeviceFacts) -> Job:
    """Before TensorRT 11 fp16 is a builder's flag, and the parser is safest on float32 weights."""
    if int(facts.runtimes[TENSORRT].split(".")[0]) >= FIRST_STRONGLY_TYPED:
        return job
    onnx_files = (each for each in job.bundle.manifest.files if each.format == "onnx")
    twins = {each.part: each for each in onnx_files if each.precision == "fp32"}
    stored = {"path", "sha256", "size_bytes"}
    files = [
        x.model_copy(update=twins.get(x.part, x).model_dump(include=stored)) for x in job.files
    ]
    return replace(job, files=files)


def _bundle_for(facts: DeviceFacts, runtime: str, bundles: list[Bundle]) -> Bundle | None:
    by_target = {each.manifest.target: each for each in bundles if _jobs_in(each, runtime)}
    # New runtimes load a board's files, but old ones do not load the host's.
    others = (each for target, each in by_target.items() if target != "host")
    return by_target.get(target_for(facts, runtime)) or next(others, None)


def _no_file(bundle: Bundle, runtimes: list[str], facts: DeviceFacts) -> EdgemeterError:
    where = f"{' or '.join(runtimes)} on {facts.name}"
    if bundle.manifest.target == NO_TARGET:
        file = bundle.manifest.files[0]
        own = next(name for name in FILE_RUNTIMES if file.format == RUNNERS[name].FORMAT)
        why = ", as it has no Edge TPU operator" if runtimes == [EDGE_TPU] else ""
        return EdgemeterError(
            f"{file.path} does not run in {where}{why}. It needs the {own} runtime."
        )
    if runtimes == [EDGE_TPU]:
        return EdgemeterError(
            f"{bundle.folder} has no file for the Edge TPU on {facts.name}. That takes an export "
            "with --target coral --precision int8, of which `edgemeter compile` maps something."
        )
    return EdgemeterError(
        f"{bundle.folder} has no file that {where} can run. Export the model with "
        f"--target {target_for(facts, runtimes[0])} --format {RUNNERS[runtimes[0]].FORMAT}."
    )


def _suits(file: ModelFile, bundle: Bundle, runtime: str) -> bool:
    if runtime == TENSORRT:
        return file.precision in ("fp32", "fp16")
    # A CPU would only convert our fp16 files back. Anybody else's file is timed as it is.
    return file.precision != "fp16" or bundle.manifest.target == NO_TARGET


def _jobs_in(bundle: Bundle, runtime: str) -> list[Job]:
    if runtime == TORCH:
        return [] if bundle.manifest.target == NO_TARGET else [Job(bundle, runtime, "fp32", [])]
    by_precision: dict[str, list[ModelFile]] = {}
    for file in bundle.manifest.files:
        if file.format == RUNNERS[runtime].FORMAT and _suits(file, bundle, runtime):
            by_precision.setdefault(file.precision, []).append(file)
    return [Job(bundle, runtime, precision, files) for precision, files in by_precision.items()]
