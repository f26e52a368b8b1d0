"""Records in each bundle of a run what was fastest on each kind of board, for its infer.py."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from edgemeter.device_agents.linux import board_kind
from edgemeter.devices.device import Device
from edgemeter.errors import EdgemeterError
from edgemeter.export.destination import bundle_files
from edgemeter.export.infer.choosing import WINNERS
from edgemeter.files import sha256_of
from edgemeter.fingerprints import fingerprint
from edgemeter.progress import Progress
from edgemeter.reports.analysis.choices import accurate, is_sound, total_ms
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.newest import newest
from edgemeter.reports.analysis.values import grouped, run_of
from edgemeter.schemas.bundle import INFER_SCRIPT, WHOLE_MODEL, Bundle
from edgemeter.schemas.enums import TORCH
from edgemeter.schemas.results import DeviceFacts, Result
from edgemeter.schemas.winners import BroughtRuntime, Entry, Ranking, Winners

WHEELS = "wheels"  # the folder in a bundle


def record_winners(
    bundles: Sequence[Bundle],
    results: Sequence[Result],
    stored: Sequence[Result],
    devices: Sequence[Device],
    progress: Progress,
) -> None:
    """Rank this run's `results`, with those of the `stored` ones that earlier runs ranked."""
    earlier = {bundle.folder: _winners_in(bundle) for bundle in bundles}
    rankings = (ranking for winners in earlier.values() for ranking in winners.rankings)
    is_brought = {entry.subject: entry.is_brought for own in rankings for entry in own.entries}
    wheels = {result.subject: _wheels_of(result, devices) for result in results}
    is_brought |= {x.subject: bool(wheels[x.subject] or x.device.emulation) for x in results}
    ranked = [
        result
        for result in newest([record for record in stored if record.subject in is_brought])
        if result.runtime != TORCH and math.isfinite(total_ms(result))
    ]
    by_model = grouped(ranked, lambda result: (result.model.name, *result.input_shapes))
    for bundle in bundles:
        rivals = by_model.get((bundle.manifest.model.name, *bundle.input_shapes), [])
        winners = Winners()
        sources: list[Path] = []
        for (machine, board, known_by), (on_board, kept) in _contests(bundle, rivals).items():
            sound = {result.subject for result in kept}
            entries = [_entry(x, is_brought[x.subject], x.subject in sound) for x in on_board]
            ranking = Ranking(machine=machine, board=board, known_by=known_by, entries=entries)
            winners.rankings.append(ranking)
            if not kept:
                continue
            best, brought = kept[0], []
            if is_brought[best.subject]:
                brought = _brought(best, wheels.get(best.subject, ()), earlier[bundle.folder])
                winners.brought += [own for own in brought if own not in winners.brought]
                sources += wheels.get(best.subject, ())
            if (on_board[1:] or brought) and any(x.subject in wheels for x in on_board):
                along = f", and has {best.runtime} with it" if brought else ""
                script = bundle.folder / INFER_SCRIPT
                progress.note(
                    f"On {best.device.name}, {script} starts with {variant_of(best)}{along}."
                )
        _write(bundle, winners, sources, earlier[bundle.folder], progress)


def _contests(
    bundle: Bundle, rivals: Sequence[Result]
) -> dict[tuple[str, str, str], tuple[list[Result], list[Result]]]:
    """By kind of board, the bundle's results and those that keep the accuracy, fastest first."""
    own = sorted((x for x in rivals if x.target == bundle.manifest.target), key=total_ms)
    keeping = {result.subject for result in accurate(rivals)}
    contests = {}
    for board, on_board in grouped(own, _kind_of_board).items():
        kept = [result for result in on_board if result.subject in keeping]
        # Where no score holds, as with wrong labels, only its own faults rule a file out.
        contests[board] = on_board, kept or list(filter(is_sound, on_board))
    return contests


def _winners_in(bundle: Bundle) -> Winners:
    with suppress(OSError, EdgemeterError):
        return Winners.load(bundle.folder / WINNERS)
    return Winners()


def _kind_of_board(result: Result) -> tuple[str, str, str]:
    facts = result.device
    known_by = facts.emulation.known_by if facts.emulation else ""
    return facts.machine, board_kind(facts.board, facts.cpu), known_by


def _entry(result: Result, is_brought: bool, keeps_accuracy: bool) -> Entry:
    run = run_of(result, WHOLE_MODEL)
    assert run
    return Entry(
        runtime=result.runtime,
        is_brought=is_brought,
        precision=result.precision,
        threads=result.threads,
        file=run.file,
        ms=total_ms(result),
        keeps_accuracy=keeps_accuracy,
        subject=result.subject,
    )


def _python_of(facts: DeviceFacts) -> tuple[str, str]:
    return facts.machine, ".".join(facts.python.split(".")[:2])


def _wheels_of(result: Result, devices: Sequence[Device]) -> Sequence[Path]:
    """The wheels that were sent for a result's runtime. An emulator's suit no real board."""

    def kind(facts: DeviceFacts, is_second_copy: bool) -> tuple[object, ...]:
        return *_python_of(facts), facts.board, facts.cpu, facts.emulation, is_second_copy

    wanted = kind(result.device, result.is_second_copy)
    alike = (
        x for x in devices if kind(x.facts, x.is_second_copy) == wanted and not x.spec.emulated
    )
    return next(filter(None, (device.wheels.get(result.runtime) for device in alike)), ())


def _brought(best: Result, wheels: Sequence[Path], earlier: Winners) -> list[BroughtRuntime]:
    """The record of a winner's wheels: those of this run, or else any that the bundle has."""
    machine, python = _python_of(best.device)
    if not wheels:
        key = best.runtime, machine, python
        return [own for own in earlier.brought if (own.runtime, own.machine, own.python) == key]
    return [
        BroughtRuntime(
            runtime=best.runtime,
            machine=machine,
            python=python,
            wheels=[f"{WHEELS}/{wheel.name}" for wheel in wheels],
            folder=f"{WHEELS}/unpacked-{fingerprint(list(map(sha256_of, wheels)))[:12]}",
        )
    ]


def _write(
    bundle: Bundle, winners: Winners, sources: list[Path], earlier: Winners, progress: Progress
) -> None:
    own_files = bundle_files(bundle.folder)
    wheels = {f"{WHEELS}/{source.name}": source for source in sources}
    if taken := [name for name in (WINNERS, *wheels) if not own_files.is_free(name)]:
        progress.warn(f"{bundle.folder / taken[0]} is yours, so this run's winner is not recorded.")
        return
    for name, source in wheels.items():
        own_files.write(name, source.read_bytes())
    own_files.write(WINNERS, winners.as_text())
    needed = {name for runtime in winners.brought for name in runtime.wheels}
    own_files.remove({name for runtime in earlier.brought for name in runtime.wheels} - needed)
