"""Decides what each device measures, and refuses what cannot work before anything runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import BACKENDS, REFERENCE
from edgemeter.backends.targets import loads, target_for
from edgemeter.devices.board.connection import Device
from edgemeter.errors import EdgemeterError
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import UNKNOWN_TARGET, Bundle, ModelFile
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import DeviceFacts


@dataclass(frozen=True)
class Job:
    """One model in one runtime and precision. It becomes one result."""

    bundle: Bundle
    backend: Backend
    precision: Precision
    files: list[ModelFile]  # the whole model and its blocks; none for the PyTorch module


def plan_jobs(
    models: list[list[Bundle]], device: Device, in_torch: Collection[str], progress: Progress
) -> list[Job]:
    """The jobs that a device runs: one for each model, runtime and precision.

    Models named in `in_torch` also run as PyTorch modules.
    """
    jobs, facts, named = [], device.facts, bool(device.required)
    for bundles in models:
        manifest = bundles[0].manifest
        by_backend = {each: _best_jobs(bundles, each, facts) for each in device.backends}
        found = [job for each in by_backend.values() for job in each]
        for backend in (each for each, own in by_backend.items() if not own):
            unfit = _unfit(bundles, backend, facts)
            reason = unfit or backend.why_no_file(bundles, facts)
            # Of several named runtimes, another tool's file need suit only one.
            is_excused = manifest.target == UNKNOWN_TARGET
            if named and not is_excused and not reason:
                raise _no_file(bundles[0], [backend], facts)
            if reason and (not found or (named and not is_excused)):
                raise EdgemeterError(reason + _needs(bundles[0]))
            if found and not reason and backend.name in device.brought:
                progress.warn(str(_no_file(bundles[0], [backend], facts)))
            if reason and not named:
                (progress.warn if unfit else progress.note)(reason)
        if not found:
            raise _no_file(bundles[0], device.backends, facts)
        if not named and REFERENCE.name in facts.runtimes and manifest.model.name in in_torch:
            found += _jobs(found[0].bundle, REFERENCE, facts)
        jobs += found
    return jobs


def by_threads(
    device: Device, jobs: Sequence[Job], counts: Sequence[int], progress: Progress
) -> list[tuple[Device, list[Job]]]:
    """The device at each count of threads that it has cores for, with the jobs to run there."""
    cores, threaded = device.facts.cores, [each for each in jobs if each.backend.uses_threads]
    possible = [count for count in counts if not cores or count <= len(cores)]
    if threaded and (missing := [str(count) for count in counts if count not in possible]):
        found = (
            f"{device.spec.name} has too few cores for {' or '.join(missing)} threads: "
            f"{len(cores)} of one kind"
        )
        if not possible:
            raise EdgemeterError(f"{found}. Give --threads a count up to {len(cores)}.")
        progress.warn(f"{found}. Those rows are left out.")
    planned = {1: [each for each in jobs if 1 in possible or not each.backend.uses_threads]}
    planned |= {count: threaded for count in possible if count > 1}
    return [
        (replace(device, spec=replace(device.spec, threads=count)), own)
        for count, own in planned.items()
        if own
    ]


def _jobs(bundle: Bundle, backend: Backend, facts: DeviceFacts) -> list[Job]:
    return [Job(bundle, backend.on(facts), *each) for each in backend.files(bundle, facts).items()]


def _best_jobs(bundles: list[Bundle], backend: Backend, facts: DeviceFacts) -> list[Job]:
    """The jobs from the bundle for the device's own target, or else from one that it loads."""
    own = target_for(facts, backend).name
    for bundle in sorted(bundles, key=lambda each: each.manifest.target != own):
        if loads(facts, backend, bundle.manifest.target) and (
            jobs := _jobs(bundle, backend, facts)
        ):
            return jobs
    return []


def _unfit(bundles: list[Bundle], backend: Backend, facts: DeviceFacts) -> str | None:
    """Why the runtime is not given a bundle that has files of its format."""
    if not (bundle := next((each for each in bundles if backend.files(each, facts)), None)):
        return None
    return (
        f"{bundle.folder} was exported for the {bundle.manifest.target} target, which "
        f"{backend.unfit} {facts.name} ({backend.name} {facts.runtimes[backend.name]}). "
        f"Export the model with --target {target_for(facts, backend).name}."
    )


def _needs(bundle: Bundle) -> str:
    """A sentence on the runtime for another tool's file; nothing for one of our bundles."""
    if bundle.manifest.target != UNKNOWN_TARGET:
        return ""
    own = next(x for x in BACKENDS.values() if x.format == bundle.manifest.files[0].format)
    return f" It needs the {own.name} runtime."


def _no_file(bundle: Bundle, backends: list[Backend], facts: DeviceFacts) -> EdgemeterError:
    where = f"{' or '.join(each.name for each in backends)} on {facts.name}"
    if needs := _needs(bundle):
        return EdgemeterError(f"{bundle.manifest.files[0].path} does not run in {where}.{needs}")
    return EdgemeterError(
        f"{bundle.folder} has no file that {where} can run. Export the model with "
        f"--target {target_for(facts, backends[0]).name} --format {backends[0].format}."
    )
