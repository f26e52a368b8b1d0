"""`profile`: where a bundle's time goes on a device, by module."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from edgemeter.backends.registry import BACKENDS
from edgemeter.benchmark.identity import Publisher, blank_result
from edgemeter.benchmark.profiling import profile_row
from edgemeter.benchmark.store import ResultsFolder
from edgemeter.devices.connection import connect
from edgemeter.devices.inventory import resolve_devices
from edgemeter.errors import UsageError
from edgemeter.files import require_writable
from edgemeter.fingerprints import fingerprint
from edgemeter.options.bench import ProfileOptions
from edgemeter.own_files import OwnFiles
from edgemeter.planning.rows import plan_rows
from edgemeter.progress import Progress
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.render.markdown import profile_page
from edgemeter.reports.render.spreadsheet import profile_csv
from edgemeter.reports.tables.profile import profile_table
from edgemeter.schemas.bundle import Bundle
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.profile import Profile
from edgemeter.workflows.report import listed

ROWS_PRINTED = 15


def profile(folder: Path, output: Path | None, options: ProfileOptions, progress: Progress) -> str:
    """Markdown with the slowest modules of each file. `output` gets all of them."""
    if output and output.suffix.lower() not in (".md", ".csv"):
        raise UsageError(f"A profile is written as Markdown or CSV. End {output} in .md or .csv.")
    if output:
        OwnFiles(output.parent).require_not_foreign([output.name])
    profiles = measure_profiles(Bundle.open(folder), options, progress)
    if output:
        write = _write_csv if output.suffix.lower() == ".csv" else _write_markdown
        progress.note(f"Wrote {listed(write(profiles, output, progress))}.")
    return profile_page([profile_table(profile, ROWS_PRINTED) for profile in profiles.values()], {})


def measure_profiles(
    bundle: Bundle, options: ProfileOptions, progress: Progress
) -> dict[str, Profile]:
    """The profile of each file that the device runs, by names such as "tflite.int8"."""
    specs = resolve_devices([options.device], options.access)
    plan = plan_rows([[bundle]], connect(specs, options.runtimes, None, options.bring, progress))
    plan.tell(progress)
    rows = [row for row in plan.rows if row.precision in (options.precisions or Precision)]
    for name in dict.fromkeys(row.backend.name for row in rows if not row.backend.profiler):
        progress.note(f"{name} cannot be profiled. `edgemeter bench` times its blocks.")
    if not (rows := [row for row in rows if row.backend.profiler]):
        runtimes = ", ".join(name for name, backend in BACKENDS.items() if backend.profiler)
        precisions = ", ".join(dict.fromkeys(file.precision for file in bundle.manifest.files))
        raise UsageError(
            f"There is nothing to profile. Choose --runtime from {runtimes}, and "
            f"--precision from {precisions}."
        )
    place = options.results or _results_beside(bundle.folder)
    require_writable(place)
    folder = ResultsFolder(place)
    publisher = Publisher(specs)
    profiles = {}
    with TemporaryDirectory(prefix="edgemeter-") as scratch:
        for done, row in enumerate(rows):
            progress.step(f"Profiling on {row.device.spec.name}", done, len(rows))
            record = blank_result(row, publisher)
            emulation = [repr(board)] if (board := row.device.spec.emulated) else []
            record.fingerprint = fingerprint(record.subject, "profile", *emulation)
            if not options.fresh:
                record = next(folder.matching(record.fingerprint), record)
            if record.profile is None:
                measured = profile_row(row, options.sampling, Path(scratch), progress)
                title = f"{record.model.name} in {variant_of(record)} on {record.device.name}"
                record.profile = replace(measured, title=title)
                folder.save(record, "profile")
            folder.bring_forward([record])
            name = f"{record.runtime_label}.{record.precision}"
            name = f"{record.device.name}.{name}" if specs[1:] else name
            profiles[name] = record.profile.down_to(options.depth)
    progress.note(f"The profiles are stored in {place}. --fresh measures them again.")
    return profiles


def _results_beside(bundle: Path) -> Path:
    """The results folder of the run that wrote a bundle, or else one inside the bundle."""
    parent = bundle.absolute().parent
    is_of_run = parent.name == "bundles" and (parent.parent / "results").is_dir()
    return (parent.parent if is_of_run else bundle) / "results"


def _write_csv(profiles: Mapping[str, Profile], output: Path, progress: Progress) -> list[Path]:
    """Write the first profile to `output`, and each other one beside it with its name."""
    own = OwnFiles(output.parent)
    written: list[Path] = []
    for name, profile in profiles.items():
        safe_name = re.sub(r"[^\w.-]", "-", name)
        file_name = f"{output.stem}.{safe_name}{output.suffix}" if written else output.name
        written.append(own.write(own.place_for(file_name, progress), profile_csv(profile)))
    if written[1:]:
        progress.note(f"{output} is the profile of {next(iter(profiles.values())).title}.")
    return written


def _write_markdown(
    profiles: Mapping[str, Profile], output: Path, progress: Progress
) -> list[Path]:
    from edgemeter.reports import pictures  # matplotlib is slow to import
    from edgemeter.reports.pictures.profile import CAPTION, draw

    own = OwnFiles(output.parent)
    drawn = {}
    for number, profile in enumerate(profiles.values(), 1):
        drawing = partial(draw, profile)
        if picture := pictures.draw("", profile.title, CAPTION, drawing, "".join(profile.ms), ()):
            name = own.place_for(f"{output.stem}-{number}.png", progress)
            drawn[own.write(name, picture.files["png"]).name] = picture
    page = profile_page(list(map(profile_table, profiles.values())), drawn)
    return [own.write(own.place_for(output.name, progress), page), *map(output.with_name, drawn)]
