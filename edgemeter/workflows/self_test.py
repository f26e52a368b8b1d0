"""Runs each kind of operator through every runtime of a device, and writes what came of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from edgemeter.backends.parts import Diagnosis
from edgemeter.devices.connection import connect
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.errors import EdgemeterError
from edgemeter.models.self_test import SHAPE, operator_kinds
from edgemeter.options.bench import AccessOptions, BenchOptions, TimingOptions
from edgemeter.options.export import ExportOptions, Int8Options, LoadOptions
from edgemeter.options.sampling import Burst, Sampling
from edgemeter.planning.exports import plan_exports
from edgemeter.privacy import scrubbed
from edgemeter.progress import Progress
from edgemeter.reports.analysis.loading import arrange, variant_of
from edgemeter.reports.analysis.values import is_wrong, run_of, wrong_parts
from edgemeter.schemas.bundle import WHOLE_MODEL, Part
from edgemeter.schemas.enums import Precision
from edgemeter.schemas.results import Result, Timing
from edgemeter.workflows.bench import measure
from edgemeter.workflows.export import Exporter, load
from edgemeter.workflows.failures import MeasurementsFailed

_ONCE = Burst(1, 1, 0)
_UNTIMED = Sampling(
    rounds=1,
    max_rounds=0,
    turn=_ONCE,
    warm_up=_ONCE,
    max_warm_ups=0,
    gpu_warm_up=_ONCE,
    measures_memory=False,
    cooling_seconds=0,
    power_seconds=0.1,
)
_LEGEND = (
    "Each figure is the largest difference from PyTorch on the host, as a share of the output's "
    "range. WRONG is past what the same file showed there. The Edge TPU's cells also say how many "
    "operators it ran."
)


def self_test(
    spec: DeviceSpec, access: AccessOptions, diagnosis: Diagnosis, progress: Progress
) -> tuple[bool, str]:
    """Whether every runtime gave right results, and a Markdown page that names no user or host."""
    names = {spec.name, *re.split("[@:]", spec.address), *diagnosis.shell.get("names", "").split()}
    hide = partial(scrubbed, private=names)  # takes folders, addresses, users and hosts out
    problems = []
    try:
        parts, results = _measure(spec, access, progress)
    except EdgemeterError as error:
        parts, results = [], []
        problems.append(str(error))
    problems += [
        f"{variant_of(result)}: {cause}" for result in results for cause in result.failures.values()
    ]
    problems += [
        f"{name} got no file, and so was not tested. For the Edge TPU, install its compiler."
        for name in diagnosis.runtimes.keys() - {result.runtime for result in results}
    ]
    has_wrong = any(map(wrong_parts, results))
    passed = not (problems or has_wrong)
    python = diagnosis.shell.get("python", "not found")
    facts = diagnosis.facts | {"Python": python} | diagnosis.runtimes
    sections = [
        "# edgemeter self-test",
        f"{'Passed' if passed else 'FAILED'}, with edgemeter {metadata.version('edgemeter')}.",
        _listed("The device", [f"{name}: {value}" for name, value in facts.items()]),
        *(["## Results", _LEGEND, "\n".join(_table(parts, results))] if results else []),
        _listed("Problems", list(map(hide, problems))),
        _listed("Absent", [f"{name}: {hide(why)}" for name, why in diagnosis.missing.items()]),
    ]
    return passed, "\n\n".join(filter(None, sections)) + "\n"


def _measure(
    spec: DeviceSpec, access: AccessOptions, progress: Progress
) -> tuple[list[Part], list[Result]]:
    network = operator_kinds()
    frames = np.random.default_rng(0).uniform(-2, 2, (16, *SHAPE[1:])).astype(np.float32)
    model = load(network, LoadOptions(), progress)
    devices = connect([spec], None, progress=progress, with_torch=True)
    with TemporaryDirectory(prefix="edgemeter-") as scratch:
        np.save(calibration := Path(scratch, "frames.npy"), frames)
        options = ExportOptions(
            example_inputs=(torch.tensor(frames[:1]),),
            blocks=[name for name, _ in network.named_children()],
            precisions=[Precision.FP32, Precision.FP16, Precision.INT8],
            int8=Int8Options(calibration, quick=True, max_loss=1),
        )
        steps = _StepsOnly(progress)
        optional = [own.format for own in devices[0].backends if own.is_optional and own.format]
        exporter = Exporter(model, steps)
        bundles = [
            exporter.export(Path(scratch, str(own.target)), replace(own, extra_formats=optional))
            for own in plan_exports(devices, options).bundles
        ]
        measuring = BenchOptions(
            devices=[spec.name], access=access, timing=TimingOptions(sampling=_UNTIMED)
        )
        folders = [bundle.folder for bundle in bundles]
        modules = {model.info.name: network}
        try:
            results = measure(folders, Path(scratch, "r"), measuring, steps, modules, (), devices)
        except MeasurementsFailed as failure:
            results = failure.results
    return bundles[0].manifest.parts, arrange(results)


class _StepsOnly(Progress):
    """Passes on what is being done. What comes of it goes into the page."""

    def __init__(self, shown: Progress) -> None:
        self._shown = shown

    def step(self, label: str, done: int = 0, total: int = 0) -> None:
        self._shown.step(label, done, total)


def _table(parts: Sequence[Part], results: Sequence[Result]) -> Iterator[str]:
    yield f"| Operators | {' | '.join(map(variant_of, results))} |"
    yield "|---" * (len(results) + 1) + "|"
    for part in parts:
        name = "all in a row" if part.name == WHOLE_MODEL else part.module.replace("_", " ")
        yield f"| {name} | {' | '.join(_cell(result, part.name) for result in results)} |"


def _cell(result: Result, part: str) -> str:
    if part in result.failures:
        return "FAILED"
    if (run := run_of(result, part)) is None or run.parity is None:
        return "-"
    text = f"{run.parity:.1g}{' WRONG' if is_wrong(run) else ''}"
    mapping = run.edge_tpu if isinstance(run, Timing) and run.first_ms is not None else None
    return f"{text} ({mapping.mapped} of {mapping.operators})" if mapping else text


def _listed(title: str, lines: Sequence[str]) -> str:
    items = "\n".join(f"- {' '.join(line.split())}" for line in lines)
    return items and f"## {title}\n\n{items}"
