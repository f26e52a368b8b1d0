"""Measures bundles on devices, and stores the results."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from edgemeter.devices.accuracy import check_scorable, open_datasets
from edgemeter.devices.agent import LOCAL, start_agent
from edgemeter.devices.measure import DeviceRun
from edgemeter.devices.plan import open_bundles, plan_jobs, runtimes_by_device
from edgemeter.devices.probe import read_facts
from edgemeter.errors import EdgemeterError
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.results import Result
from edgemeter.runtimes.registry import TORCH


def bench(
    bundles: Sequence[Path],
    results: Path,
    *,
    devices: Sequence[str] = (LOCAL,),
    runtimes: Sequence[str] | None = None,
    input_shapes: Sequence[tuple[int, ...]] = (),
    data: Path | None = None,
    max_frames: int | None = None,
    python: str | None = None,
    ssh_config: Path | None = None,
    command: str = "",
    modules: Mapping[str, Any] | None = None,
    progress: Progress = SILENT,
) -> list[Result]:
    """Write one file to the folder `results` for each model, device, runtime and precision.

    `bundles` may include .onnx and .tflite files, whose dynamic inputs `input_shapes` fixes.
    `runtimes` defaults to those that a bundle has files for and the device has, and "torch" on the
    local machine for the models in `modules`, by name. When "torch" is named, the other modules are
    loaded from their bundles' sources. `command` is stored for reports to quote.
    """
    results, modules = Path(results), modules or {}
    required = runtimes_by_device(devices, runtimes)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="edgemeter-")))
        models = open_bundles(bundles, input_shapes, scratch, progress)
        manifests = [each[0].manifest for each in models]
        datasets = open_datasets(manifests, Path(data), max_frames, progress) if data else {}
        for each in models:
            check_scorable(each[0], datasets)
        # Every device is checked before the first is timed, so that a slip costs seconds.
        runs = []
        for device, named in required.items():
            progress.step(f"Connecting to {device}")
            starting = start_agent(device, python_for(device, devices, python), ssh_config)
            agent = stack.enter_context(starting)
            facts = read_facts(agent, named)
            if modules and not named and device == LOCAL:
                facts.runtimes |= read_facts(agent, [TORCH]).runtimes
            jobs = plan_jobs(models, facts, named, modules, progress)
            runs.append(DeviceRun(agent, facts, jobs, modules, scratch, progress))
        _make_folder(results)

        finished = []
        for run in runs:
            measured = run.time(command)
            # Scoring is long and may fail. Keep the times, but not at an earlier result's cost.
            for result in measured:
                if datasets and not (path := results / file_name(result)).exists():
                    result.save(path)
            run.add_accuracy(measured, datasets)
            for result in measured:
                result.save(results / file_name(result))
            finished += measured
    return finished


def python_for(device: str, devices: Sequence[str], python: str | None) -> str | None:
    """`--python` names a path on the boards, or on the local machine when there is no board."""
    return None if device == LOCAL and set(devices) != {LOCAL} else python


def file_name(result: Result) -> str:
    """Readable and safe on any file system. The hash tells apart names that clean up alike."""
    key = [result.model.name, result.device.name, result.runtime, result.precision]
    words = [re.sub(r"[^a-z0-9]+", "-", each.lower())[:40].strip("-") or "x" for each in key]
    return ".".join([*words, hashlib.sha256(json.dumps(key).encode()).hexdigest()[:10], "json"])


def _make_folder(results: Path) -> None:
    try:
        results.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=results).close()
    except OSError as error:
        raise EdgemeterError(
            f"Cannot write results to the folder {results}: {error.strerror}. Choose another."
        ) from error
