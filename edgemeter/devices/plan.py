"""Decides what each device measures, and refuses what cannot work before anything runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgemeter.devices.agent import LOCAL
from edgemeter.devices.probe import target_for
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import Bundle, ModelFile
from edgemeter.reports.results import DeviceFacts
from edgemeter.runtimes.registry import FILE_RUNTIMES, RUNNERS, TORCH


@dataclass(frozen=True)
class Job:
    """One model in one runtime and precision. It becomes one result."""

    bundle: Bundle
    runtime: str
    precision: str
    files: list[ModelFile]  # the whole model and its blocks; none for eager torch


def open_bundles(folders: Sequence[Path]) -> list[list[Bundle]]:
    """The bundles of each model, which differ in their targets."""
    if not folders:
        raise UsageError("There is nothing to measure. Give a bundle from `edgemeter export`.")
    models: dict[str, dict[str, Bundle]] = {}
    for folder in folders:
        bundle = Bundle.open(Path(folder))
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


def plan_jobs(models: list[list[Bundle]], facts: DeviceFacts, named: list[str]) -> list[Job]:
    jobs = []
    runtimes = named or [each for each in FILE_RUNTIMES if each in facts.runtimes]
    for bundles in models:
        bundle = bundles[0] if runtimes == [TORCH] else _bundle_for(facts, bundles)
        found = {runtime: _jobs_in(bundle, runtime) for runtime in runtimes}
        idle = [runtime for runtime in runtimes if not found[runtime]]
        if idle and (named or idle == runtimes):
            raise EdgemeterError(
                f"{bundle.folder} has no file that {' or '.join(idle)} on {facts.name} can run. "
                f"Export the model with --format {RUNNERS[idle[0]].FORMAT}."
            )
        jobs += [job for runtime in runtimes for job in found[runtime]]
    return jobs


def _bundle_for(facts: DeviceFacts, bundles: list[Bundle]) -> Bundle:
    own = target_for(facts)
    by_target = {bundle.manifest.target: bundle for bundle in bundles}
    if own in by_target:
        return by_target[own]
    # New runtimes load a board's files, but old ones do not load the host's.
    for target, bundle in by_target.items():
        if target != "host":
            return bundle
    versions = ", ".join(f"{name} {version}" for name, version in facts.runtimes.items())
    raise EdgemeterError(
        f"{bundles[0].folder} was exported for the host target, which is too new for {facts.name} "
        f"({versions}). Export the model with --target {own}."
    )


def _jobs_in(bundle: Bundle, runtime: str) -> list[Job]:
    if runtime == TORCH:
        return [Job(bundle, runtime, "fp32", [])]
    by_precision: dict[str, list[ModelFile]] = {}
    for file in bundle.manifest.files:
        if file.format == RUNNERS[runtime].FORMAT:
            by_precision.setdefault(file.precision, []).append(file)
    return [Job(bundle, runtime, precision, files) for precision, files in by_precision.items()]
