"""Decides which file runs where. Every command that measures follows these rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from edgemeter.backends.base import Backend, Processor
from edgemeter.backends.registry import BACKENDS
from edgemeter.backends.torch.backend import EAGER_TORCH
from edgemeter.devices.device import Device
from edgemeter.errors import EdgemeterError
from edgemeter.planning.targets import loads, target_for
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import Bundle, ModelFile
from edgemeter.schemas.enums import TORCH, Precision


@dataclass(frozen=True)
class Row:
    """One model on one device, in one runtime, precision and count of threads."""

    device: Device
    backend: Backend
    precision: Precision
    bundle: Bundle
    files: list[ModelFile]  # the whole model and its blocks; none for the PyTorch module
    threads: int = 1


@dataclass
class Plan:
    """The rows to measure, and the reason for each that is left out."""

    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # for rows that the user will miss

    def tell(self, progress: Progress) -> None:
        for note in self.notes:
            progress.note(note)
        for warning in self.warnings:
            progress.warn(warning)


def plan_rows(
    models: Sequence[Sequence[Bundle]],
    devices: Sequence[Device],
    threads: Sequence[int] = (1,),
    with_modules: Collection[str] = (),
) -> Plan:
    """The rows for some models, each given as its bundles for different targets.

    The models named in `with_modules` also run in PyTorch, where a device has it. Raises if a model
    runs in no runtime of a device, or not in one that the user named.
    """
    plan = Plan()
    for device in devices:
        rows = []
        for bundles in models:
            model_rows = _model_rows(bundles, device, plan)
            has_baseline = TORCH in device.facts.runtimes and EAGER_TORCH not in device.backends
            if has_baseline and bundles[0].manifest.model.name in with_modules:
                model_rows += _runtime_rows([model_rows[0].bundle], EAGER_TORCH, device)
            rows += model_rows
        plan.rows += _at_thread_counts(rows, device, threads, plan)
    return plan


def _model_rows(bundles: Sequence[Bundle], device: Device, plan: Plan) -> list[Row]:
    """One model's rows on a device. The reasons for runtimes without any are added to `plan`."""
    by_backend = {backend: _runtime_rows(bundles, backend, device) for backend in device.backends}
    rows = [row for own in by_backend.values() for row in own]
    # Of several named runtimes, another tool's file need suit only one.
    is_required = bool(device.named) and not bundles[0].manifest.is_external
    for backend in (backend for backend, own in by_backend.items() if not own):
        wrong_target = _why_wrong_target(bundles, backend, device)
        reason = wrong_target or backend.select_files(bundles[0], device.facts).skip_reason
        if reason and (is_required or not rows):
            raise EdgemeterError(reason + _runtime_needed(bundles[0]))
        if is_required:
            raise EdgemeterError(_no_file(bundles[0], [backend], device))
        if reason and not device.named:
            (plan.warnings if wrong_target else plan.notes).append(reason)
        elif not reason and backend in device.brought:
            plan.warnings.append(_no_file(bundles[0], [backend], device))
    if not rows:
        raise EdgemeterError(_no_file(bundles[0], device.backends, device))
    return rows


def _runtime_rows(bundles: Sequence[Bundle], backend: Backend, device: Device) -> list[Row]:
    """A row for each precision, from the bundle for the runtime's target, or else one it loads."""
    own_target = target_for(device.facts, backend).name
    for bundle in sorted(bundles, key=lambda bundle: bundle.manifest.target != own_target):
        by_precision = backend.select_files(bundle, device.facts).files
        if by_precision and loads(device.facts, backend, bundle.manifest.target):
            return [
                Row(device, backend, precision, bundle, files)
                for precision, files in by_precision.items()
            ]
    return []


def _at_thread_counts(
    rows: Sequence[Row], device: Device, counts: Sequence[int], plan: Plan
) -> list[Row]:
    """A CPU's rows at each count that the device has cores for, and the other rows once."""
    cores = 1 if device.spec.emulated else len(device.facts.cores)
    possible = [count for count in counts if not cores or count <= cores]
    on_cpu = [row for row in rows if row.backend.processor == Processor.CPU]
    if on_cpu and (too_many := [str(count) for count in counts if count not in possible]):
        reason = (
            f"{device.spec.name} has too few cores for {' or '.join(too_many)} threads: "
            f"{cores} of one kind"
        )
        if device.spec.emulated:
            reason = f"On {device.spec.name}, more than one thread gets no estimate"
        if not possible:
            raise EdgemeterError(f"{reason}. Give --threads a count up to {cores}.")
        plan.warnings.append(f"{reason}. Those rows are left out.")
    on_one = [row for row in rows if 1 in possible or row.backend.processor != Processor.CPU]
    on_more = [replace(row, threads=count) for count in possible if count > 1 for row in on_cpu]
    return on_one + on_more


def _why_wrong_target(bundles: Sequence[Bundle], backend: Backend, device: Device) -> str | None:
    """For a runtime without rows: why it cannot use a bundle's files of its format, if any."""
    facts = device.facts
    if not (unfit := [bundle for bundle in bundles if backend.select_files(bundle, facts).files]):
        return None
    fault = "does not suit the GPU of" if backend.processor == Processor.GPU else "is too new for"
    return (
        f"{unfit[0].folder} was exported for the {unfit[0].manifest.target} target, which {fault} "
        f"{facts.name} ({backend.name} {facts.runtimes[backend.name]}). "
        f"Export the model with --target {target_for(facts, backend).name}."
    )


def _runtime_needed(bundle: Bundle) -> str:
    """A sentence that names the runtime for another tool's file; nothing for one of our bundles."""
    if not bundle.manifest.is_external:
        return ""
    file_format = bundle.manifest.files[0].format
    name = next(name for name, backend in BACKENDS.items() if backend.format == file_format)
    return f" It needs the {name} runtime."


def _no_file(bundle: Bundle, backends: Sequence[Backend], device: Device) -> str:
    where = f"{' or '.join(backend.name for backend in backends)} on {device.facts.name}"
    if bundle.manifest.is_external:
        return f"{bundle.manifest.files[0].path} does not run in {where}.{_runtime_needed(bundle)}"
    return (
        f"{bundle.folder} has no file that {where} can run. Export the model with "
        f"--target {target_for(device.facts, backends[0]).name} --format {backends[0].format}."
    )
