"""The three steps in one call: export, measure, report."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from edgemeter.devices.bench import MeasurementsFailed, bench
from edgemeter.devices.connection import connections_for, with_wheels
from edgemeter.devices.inventory import LOCAL, resolve_devices
from edgemeter.devices.probe import read_facts, target_for
from edgemeter.devices.store import file_name
from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.bundle import EDGE_TPU, ModelInfo
from edgemeter.export.edgetpu.compiler import PROGRAM, find_compiler
from edgemeter.export.targets import NO_INT8_ON_TX1, target_named
from edgemeter.exporting import export_model
from edgemeter.models.loading import LoadedModel, load_model
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.comparison import choose_baseline
from edgemeter.reports.loading import arrange
from edgemeter.reports.markdown import to_markdown
from edgemeter.reports.report import write_reports
from edgemeter.reports.results import DeviceFacts, Result
from edgemeter.reuse import export_inputs, is_current, mark_current
from edgemeter.runtimes.registry import FILE_RUNTIMES, RUNNERS, TORCH
from edgemeter.tasks.evaluation import TASKS, open_dataset
from edgemeter.tasks.spec import TaskSpec

Model = str | Path | nn.Module


def run(
    models: Model | Sequence[Model],
    output: str | Path,
    *,
    arch: str | None = None,
    weights_key: str | None = None,
    allow_pickle: bool = False,
    pretrained: bool = False,
    target: str | None = None,
    task: str | None = None,
    devices: Sequence[str] = (LOCAL,),
    runtimes: Sequence[str] | None = None,
    data: str | Path | None = None,
    max_frames: int | None = None,
    depth_scale: float | None = None,
    python: str | None = None,
    ssh_config: Path | None = None,
    inventory: Path | None = None,
    lock_clocks: bool = False,
    fresh: bool = False,
    runtime_wheels: Path | None = None,
    save_engines: Path | None = None,
    baseline: str | None = None,
    command: str = "",
    progress: Progress = SILENT,
    **export_options: Any,
) -> str:
    """Write bundles/, results/, report.md, .html and .csv in `output`; return the Markdown.

    Each device gets the target that suits its runtimes, unless `target` names one for all.
    `export_options` are those of `export_model`, and apply to every model. Bundles and results
    that `output` already holds are kept, unless `fresh`. If a measurement fails, the report is
    written before the error is raised.
    """
    output = Path(output)
    if output.exists() and not output.is_dir():
        raise EdgemeterError(f"Cannot write into {output}: it is a file. Name a folder.")

    # Whatever can be refused is refused before the first file is written.
    loaded = _load_all(
        [models] if isinstance(models, Model) else models,
        arch=arch,
        weights_key=weights_key,
        allow_pickle=allow_pickle,
        pretrained=pretrained,
        progress=progress,
    )
    choose_baseline([model.info for model in loaded], baseline)
    if data is not None:
        calibration = export_options.get("calibration")
        is_shared = calibration and Path(calibration).resolve() == Path(data).resolve()
        for spec in _tasks_of(loaded, task):
            scored = open_dataset(data, spec, max_frames, depth_scale).name
            # A data set with two splits names the one that was taken.
            if is_shared and scored == open_dataset(data, spec, 1, depth_scale, "train").name:
                progress.warn(
                    "--calibration and --data are the same frames, so the int8 scores will be too "
                    "good. Calibrate on training frames."
                )
    modules = {model.info.name: model.module for model in loaded if model.module is not None}
    connections = connections_for(resolve_devices(devices, python, ssh_config, inventory), runtimes)
    required = {runtime for each in connections for runtime in each.required}
    for model in loaded:
        if model.module is None and TORCH in required:
            raise UsageError(
                f"{model.info.name} has no PyTorch module. Leave out the torch runtime."
            )
    if EDGE_TPU in required:
        _require_compiling(export_options)
    targets = []
    for connection in with_wheels(connections, runtime_wheels, progress):
        progress.step(f"Checking {connection.spec.name}")
        with connection.open() as agent:
            facts = read_facts(agent, connection.required)
        targets += [target] if target else _targets_for(facts, export_options)
    options = {
        each: export_options if target else _options_for(each, targets, export_options, progress)
        for each in dict.fromkeys(targets)
    }

    bundles = []
    folders = _numbered([_folder_name(model.info.name) for model in loaded])
    for model, folder in zip(loaded, folders, strict=True):
        for each, chosen in options.items():
            bundle = output / "bundles" / f"{folder}.{each}"
            _export(model, bundle, {"target": each, "task": task, **chosen}, fresh, progress)
            bundles.append(bundle)

    try:
        results = bench(
            bundles,
            output / "results",
            devices=devices,
            runtimes=runtimes,
            data=None if data is None else Path(data),
            max_frames=max_frames,
            depth_scale=depth_scale,
            python=python,
            ssh_config=ssh_config,
            inventory=inventory,
            lock_clocks=lock_clocks,
            fresh=fresh,
            runtime_wheels=runtime_wheels,
            save_engines=save_engines,
            command=command,
            modules=modules,
            progress=progress,
        )
    except MeasurementsFailed as failure:
        _write_reports(failure.results, output, baseline, progress)
        raise
    return _write_reports(results, output, baseline, progress)


def _export(
    model: LoadedModel, bundle: Path, options: dict[str, Any], fresh: bool, progress: Progress
) -> None:
    inputs = export_inputs(model, options)
    if not fresh and is_current(bundle, inputs):
        progress.note(f"Kept {bundle}, as its model and options are unchanged.")
        return
    export_model(model, bundle, progress=progress, **options)
    mark_current(bundle, inputs)


def _write_reports(
    results: Sequence[Result], output: Path, baseline: str | None, progress: Progress
) -> str:
    arranged = arrange(results)
    files = [output / f"report.{kind}" for kind in ("md", "html", "csv")]
    write_reports(arranged, files, baseline)
    progress.note(f"Wrote the whole report to {files[0]}, {files[1].name} and {files[2].name}.")
    if {path.name for path in (output / "results").glob("*.json")} - set(map(file_name, results)):
        progress.note(f"Earlier results were kept. To include them: edgemeter report {output}")
    return to_markdown(arranged, baseline)


def _asked(options: dict[str, Any], key: str) -> list[str]:
    return [each.lower() for each in options.get(key) or ()]


def _feeds_edge_tpu(options: dict[str, Any]) -> bool:
    formats = _asked(options, "formats") or ["tflite"]
    return EDGE_TPU in formats or ("tflite" in formats and "int8" in _asked(options, "precisions"))


def _require_compiling(options: dict[str, Any]) -> None:
    if not _feeds_edge_tpu(options):
        raise UsageError(
            "The Edge TPU runs only int8 TFLite files. Add --precision int8 --calibration DATA."
        )
    if not find_compiler(options.get("edgetpu_compiler")):
        raise EdgemeterError(
            f"The edgetpu runtime needs compiled files, but {PROGRAM} is not on PATH. "
            "Install it, or name it with --edgetpu-compiler."
        )


def _options_for(
    name: str, targets: Sequence[str], options: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """What one device's target lacks is left out there, so that the others still get it."""
    target, chosen = target_named(name), dict(options)
    precisions, formats = _asked(options, "precisions"), _asked(options, "formats")
    lacking = [x for x in ("int8", "fp16") if x in precisions and x not in target.precisions]
    if lacking:
        kept = [each for each in precisions if each not in lacking] or target.usual_precisions
        why = f" {NO_INT8_ON_TX1}" if target.onnx.tensorrt else ""
        progress.note(f"{name} has no {lacking[0]}, so it gets {', '.join(kept)} only.{why}")
        chosen["precisions"] = kept
    calibrated = {"int8", "fp16"} & {*(_asked(chosen, "precisions") or target.usual_precisions)}
    if not calibrated and any("fp16" in target_named(x).precisions for x in targets):
        chosen["calibration"] = None  # it is for the other target's fp16
    if not target.tflite.edge_tpu and any(target_named(x).tflite.edge_tpu for x in targets):
        chosen |= {"formats": [x for x in formats if x != EDGE_TPU], "edgetpu_compiler": None}
    return chosen


def _targets_for(facts: DeviceFacts, options: dict[str, Any]) -> list[str]:
    """A new onnxruntime beside an old TFLite, say, needs two."""
    runtimes = [each for each in FILE_RUNTIMES if each in facts.runtimes]
    formats = _asked(options, "formats")
    fed = [each for each in runtimes if not formats or RUNNERS[each].FORMAT in formats]
    if EDGE_TPU in runtimes:
        fed = [each for each in fed if each != EDGE_TPU] + [EDGE_TPU] * _feeds_edge_tpu(options)
    if not fed:
        raise UsageError(
            f"--format {','.join(formats)} leaves {' and '.join(runtimes)} on {facts.name} "
            f"nothing to run. Add one of {', '.join(RUNNERS[each].FORMAT for each in runtimes)}."
        )
    return [target_for(facts, each) for each in fed]


def _load_all(models: Sequence[Model], **options: Any) -> list[LoadedModel]:
    if not models:
        raise UsageError("There is no model to run. Give a checkpoint or a built-in name.")
    loaded = [
        LoadedModel(ModelInfo(name=type(model).__name__), model)
        if isinstance(model, nn.Module)
        else load_model(model, **options)
        for model in models
    ]
    return [
        replace(model, info=model.info.model_copy(update={"name": name}))
        for model, name in zip(loaded, distinct_names([each.info for each in loaded]), strict=True)
    ]


def distinct_names(models: Sequence[ModelInfo]) -> list[str]:
    """Training runs tend to share a file name, so a/best.pt and b/best.pt keep their folders."""
    uses = Counter(model.name for model in models)
    names = []
    for model in models:
        folder = Path(model.source or "").parent.name
        names.append(f"{folder}/{model.name}" if folder and uses[model.name] > 1 else model.name)
    return _numbered(names)


def _numbered(names: Sequence[str]) -> list[str]:
    """Repeats become name-2, name-3 and so on."""
    given: list[str] = []
    for name in names:
        spares = (f"{name}-{number}" for number in itertools.count(2))
        taken = {*names, *given}
        given.append(next(each for each in spares if each not in taken) if name in given else name)
    return given


def _folder_name(name: str) -> str:
    # Lower case, since some file systems cannot tell "A" from "a".
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "model"


def _tasks_of(models: Sequence[LoadedModel], task: str | None) -> list[TaskSpec]:
    if task is not None:
        if task not in TASKS:
            raise UsageError(f"There is no task {task}. Choose from {', '.join(TASKS)}.")
        return [TaskSpec.model_validate({"name": task})]
    own = {model.task.name: model.task for model in models if model.task}
    if not own:
        raise UsageError("Data was given, but the models' task is unknown. Name it with --task.")
    return list(own.values())
