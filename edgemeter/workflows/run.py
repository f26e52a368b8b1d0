"""`run`: the three steps in one call, which are export, measure and report."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgemeter.backends.base import Backend
from edgemeter.backends.registry import backends_named, compiler_commands
from edgemeter.devices.bringing import runtimes_to_bring
from edgemeter.devices.connection import connect, refuse_emulated_accelerators
from edgemeter.devices.inventory import resolve_devices
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import require_writable
from edgemeter.models.loading import LoadedModel
from edgemeter.options.bench import BenchOptions
from edgemeter.options.export import ExportOptions, LoadOptions
from edgemeter.options.fields import with_keywords
from edgemeter.options.report import ReportOptions
from edgemeter.options.run import RunOptions
from edgemeter.own_files import OwnFiles
from edgemeter.planning.exports import plan_exports, why_no_files
from edgemeter.privacy import is_telling
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.analysis.comparison import choose_baseline
from edgemeter.reports.analysis.loading import arrange, labelled, results_in, stored_in
from edgemeter.reports.render.document import Document, compose
from edgemeter.reports.render.markdown import render_markdown
from edgemeter.schemas.bundle import Bundle, ModelInfo
from edgemeter.schemas.results import Result
from edgemeter.schemas.task import NO_TASK
from edgemeter.tasks.labelled_arrays import read_arrays
from edgemeter.tasks.own_metric import OwnMetric
from edgemeter.tasks.registry import open_dataset
from edgemeter.tasks.settling import task_name
from edgemeter.workflows.bench import measure
from edgemeter.workflows.export import Exporter, Model, load
from edgemeter.workflows.failures import MeasurementsFailed, require_sound
from edgemeter.workflows.report import PICTURE_NAMES, listed, write_reports
from edgemeter.workflows.winners import record_winners

REPORTS = ("report.md", "report.html", "report.csv")


@with_keywords()
def run(
    models: Model | Sequence[Model],
    output: str | Path,
    *,
    options: RunOptions,
    progress: Progress = SILENT,
) -> str:
    """Export models, measure them on each device, and return the report as Markdown.

    `output` gets bundles/, results/, report.md, report-details.md, report.html and report.csv.

    Each device gets the target that suits its runtimes, unless `target` names one for all. The
    options of `export_model` apply to every model. Bundles and results that `output` already holds
    are kept, unless `fresh`. If a measurement fails, or a file is wrong or loses too much, the
    report is written before the error is raised.
    """
    given = [models] if isinstance(models, Model) else models
    return render_markdown(run_models(given, Path(output), options, progress))


def run_models(
    models: Sequence[Model], output: Path, options: RunOptions, progress: Progress
) -> Document:
    """Export, measure and report as `run` does, from built options, and return the report.

    The models, data and devices are checked before any file is written.
    """
    exporting = options.exporting
    measuring = options.measuring
    reporting = options.reporting
    sizes = _sizes(options)
    check_run_folder(output)
    compiler_commands(exporting.compile)
    loaded = _load_all(models, options.loading, progress)
    if len(sizes) == 1 and not reporting.labels:  # else the names are yet to change
        choose_baseline([model.info for model in loaded], reporting.baseline)
    for model, (height, width) in itertools.product(loaded, options.resolutions):
        if model.architecture:
            model.architecture.check_input([(1, 3, height, width)])
    _check_data(loaded, exporting, measuring)
    specs = resolve_devices(measuring.devices, measuring.access)
    refuse_emulated_accelerators(specs, backends_named(measuring.runtimes))
    for backend in (*backends_named(measuring.runtimes), *runtimes_to_bring(measuring.bring)):
        _require_input_for(backend, loaded, exporting)
    modules = {model.info.name: model.module for model in loaded if model.module is not None}
    wheels = measuring.runtime_wheels
    devices = connect(specs, measuring.runtimes, wheels, measuring.bring, progress, bool(modules))
    labelled_data = (
        (measuring.data, measuring.reading) if measuring.data and not measuring.metric else None
    )
    plan = plan_exports(devices, replace(exporting, labelled=labelled_data))
    for note in plan.notes:
        progress.note(note)

    bundles: list[Bundle] = []
    folders = _numbered([_folder_name(model.info.name) for model in loaded])
    for model, folder in zip(loaded, folders, strict=True):
        exporter = Exporter(model, progress)
        for (size, shapes), planned in itertools.product(sizes.items(), plan.bundles):
            path = output / "bundles" / f"{folder}{size}.{planned.target}"
            sized = replace(planned, input_shapes=shapes)
            bundles.append(exporter.export_unless_current(path, sized, measuring.fresh))

    def conclude(results: Sequence[Result]) -> Document:
        stored = stored_in(output / "results", skip_damaged=True)
        record_winners(bundles, results, stored, devices, progress)
        return write_run_reports(results, output, reporting, progress)

    try:
        results = measure(bundles, output / "results", measuring, progress, modules, (), devices)
    except MeasurementsFailed as failure:
        conclude(failure.results)
        raise
    document = conclude(results)
    require_sound(bundles)
    return document


def _require_input_for(
    backend: Backend, models: Sequence[LoadedModel], options: ExportOptions
) -> None:
    """Raise if a runtime that the user named would have nothing to run."""
    if reason := why_no_files(backend, options):
        raise UsageError(reason)
    if backend.compiler and not backend.compiler.command(options.compile):
        raise EdgemeterError(backend.compiler.missing)
    without_module = [model.info.name for model in models if model.module is None]
    if without_module and not backend.format:
        raise UsageError(
            f"{without_module[0]} has no PyTorch module. Leave out the {backend.name} runtime."
        )


def _sizes(options: RunOptions) -> dict[str, Sequence[tuple[int, ...]]]:
    """The input shapes of each export, by what its bundle's name gains."""
    given = options.exporting.input_shapes
    if options.resolutions and given:
        raise UsageError("--resolution and --input-shape both give the input's size. Keep one.")
    return {f".{h}x{w}": [(1, 3, h, w)] for h, w in options.resolutions} or {"": given}


def check_run_folder(output: Path) -> None:
    """Raise if a run could not write its reports there, or they would replace the user's files."""
    require_writable(output)
    names = [*REPORTS, "report-details.md", *(f"report-{name}.png" for name in PICTURE_NAMES)]
    own = OwnFiles(output)
    if results_in(output / "results"):
        own.adopt(names)
    own.require_not_foreign(names)


def write_run_reports(
    results: Sequence[Result], output: Path, options: ReportOptions, progress: Progress
) -> Document:
    """Write the reports on a run into its folder."""
    arranged = arrange(labelled([results], options.labels))
    shown = {part for result in results for part in result.joins}
    others = sum(
        record.id not in shown for record in stored_in(output / "results", skip_damaged=True)
    )
    arranged[0].superseded = others
    files = [output / name for name in REPORTS]
    _, written = write_reports(arranged, files, options, progress)
    progress.note(f"Wrote {listed([path for path in written if path.suffix != '.png'])}.")
    if others:
        progress.note(f"Earlier results were kept. To see them: edgemeter report {output} --all")
    return compose(arranged, options.baseline)


def _check_data(
    models: Sequence[LoadedModel], exporting: ExportOptions, measuring: BenchOptions
) -> None:
    """Refuse data that cannot be read, or on which int8 would be both calibrated and scored."""
    if (data := measuring.data) is None:
        return
    calibration = exporting.int8.calibration
    is_shared = calibration and calibration.resolve() == data.resolve()
    if measuring.metric:
        OwnMetric(measuring.metric)
        read_arrays(data)
        shared = [is_shared]
    else:
        named = {task_name(model.task, exporting.task, exporting.resize) for model in models}
        if not (tasks := named - {NO_TASK}):
            raise UsageError(
                "Data was given, but the models' task is unknown. Name it with --task, or give a "
                "--metric of your own."
            )
        shared = []
        for task in sorted(tasks):
            scored = open_dataset(data, task, measuring.max_frames, measuring.reading).name
            # A data set with two splits names the one that was taken.
            shared.append(
                is_shared and scored == open_dataset(data, task, 1, measuring.reading, "train").name
            )
    if any(shared):
        raise UsageError(
            "--calibration and --data are the same frames, so the int8 scores would be too good. "
            "Calibrate on training frames."
        )


def _load_all(
    models: Sequence[Model], options: LoadOptions, progress: Progress
) -> list[LoadedModel]:
    if not models:
        raise UsageError("There is no model to run. Give a checkpoint or a built-in name.")
    loaded = [load(model, options, progress) for model in models]
    names = distinct_names([model.info for model in loaded])
    return [
        replace(model, info=model.info.model_copy(update={"name": name}))
        for model, name in zip(loaded, names, strict=True)
    ]


def distinct_names(models: Sequence[ModelInfo]) -> list[str]:
    """A unique name for each model, made with its folder or a number where names repeat.

    Training runs tend to share a file name, so a/best.pt and b/best.pt keep their folders.
    """
    uses = Counter(model.name for model in models)
    names = []
    for model in models:
        parent = Path(model.source or "").parent
        folder = "" if is_telling(parent) else parent.name
        names.append(f"{folder}/{model.name}" if folder and uses[model.name] > 1 else model.name)
    return _numbered(names)


def _numbered(names: Sequence[str]) -> list[str]:
    """The names made unique: repeats become name-2, name-3 and so on."""
    given: list[str] = []
    for name in names:
        spares = (f"{name}-{number}" for number in itertools.count(2))
        taken = {*names, *given}
        given.append(
            next(spare for spare in spares if spare not in taken) if name in given else name
        )
    return given


def _folder_name(name: str) -> str:
    # Lower case, since some file systems cannot tell "A" from "a".
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "model"
