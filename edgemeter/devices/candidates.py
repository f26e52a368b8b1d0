"""The things that take turns on the clock, and opening them on a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from edgemeter.devices.agent import Agent
from edgemeter.devices.empty_models import EMPTY_MODELS
from edgemeter.devices.engines import build_engine
from edgemeter.devices.plan import Job
from edgemeter.devices.tensors import for_file, from_file
from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import EDGE_TPU, WHOLE_MODEL, Bundle, Sample, TensorSpec
from edgemeter.export.edgetpu.empty_call import EMPTY_CALL, EMPTY_SHAPE
from edgemeter.export.foreign import open_foreign
from edgemeter.export.parity import parity_error
from edgemeter.runtimes.registry import RUNNERS, TENSORRT, TORCH


@dataclass(frozen=True)
class Candidate:
    """One file in one runtime, with the inputs that it is timed on."""

    label: str
    runtime: str
    path: Path  # on the host
    sample: Sample  # without outputs where there is nothing to compare with
    inputs: Sequence[TensorSpec] = ()  # where the file's form may differ from the sample's
    outputs: Sequence[TensorSpec] = ()
    precision: str = "fp32"
    float32_nodes: Sequence[str] = ()


@dataclass
class Opened:
    """A candidate on a device, and what has been measured of it."""

    label: str
    handle: int
    parity: float | None
    first_ms: float | None = None
    rounds_ms: list[list[float]] = field(default_factory=list)
    block_rounds_ms: dict[str, list[list[float]]] = field(default_factory=dict)  # from hooks


def job_candidates(job: Job, modules: Mapping[str, Any], scratch: Path) -> dict[str, Candidate]:
    """The job's candidates by part. Eager torch has only the whole model, with hooks inside."""
    bundle = job.bundle
    if job.runtime == TORCH:
        from edgemeter.devices.torch_modules import save_bundle_module

        path = scratch / f"{uuid4().hex}.pickle"
        save_bundle_module(bundle, modules, path)
        label = f"{bundle.manifest.model.name} in torch"
        return {WHOLE_MODEL: Candidate(label, TORCH, path, _sample(bundle, WHOLE_MODEL))}
    if job.runtime == EDGE_TPU:
        for file in job.files:
            _require_compiled(bundle.folder / file.path)
    return {
        file.part: Candidate(
            label=f"{bundle.folder / file.path} in {job.runtime}",
            runtime=job.runtime,
            path=bundle.folder / file.path,
            sample=_sample(bundle, file.part),
            inputs=file.inputs,
            outputs=file.outputs,
            precision=file.precision,
            float32_nodes=file.float32_nodes,
        )
        for file in job.files
    }


def _require_compiled(path: Path) -> Path:
    if not open_foreign(path).compiled:
        raise EdgemeterError(
            f"{path} has no Edge TPU operator, so it would run on the CPU. "
            "Compile the bundle again with `edgemeter compile`."
        )
    return path


def empty_candidate(runtime: str, jobs: Sequence[Job], scratch: Path) -> Candidate | None:
    """A model that returns its one number: what any call costs in this runtime."""
    label = f"an empty model in {runtime}"
    if runtime == EDGE_TPU:  # only the compiler can make one
        paths = filter(Path.is_file, (job.bundle.folder / EMPTY_CALL for job in jobs))
        zeros = Sample([np.zeros(EMPTY_SHAPE, np.float32)], [])
        return next((Candidate(label, runtime, _require_compiled(x), zeros) for x in paths), None)
    path = scratch / f"empty.{runtime}"
    if runtime == TORCH:
        from edgemeter.devices.torch_modules import save_empty_module

        save_empty_module(path)
    else:
        path.write_bytes(EMPTY_MODELS[RUNNERS[runtime].FORMAT]())
    number = [np.ones(1, np.float32)]
    return Candidate(label, runtime, path, Sample(number, number))


def open_candidate(agent: Agent, candidate: Candidate) -> Opened:
    """Load it and run it once on its sample, which stays in place for timing."""
    # The torch runtime shares our disk, and a pickle is not worth caching.
    path = str(candidate.path) if candidate.runtime == TORCH else agent.upload(candidate.path)
    label, sample = candidate.label, candidate.sample
    options = _with_engine(agent, candidate) if candidate.runtime == TENSORRT else {}
    opening = agent.ask("open", f"load {label}", runtime=candidate.runtime, path=path, **options)
    handle = opening.fields["handle"]
    inputs = for_file(sample.inputs, candidate.inputs)
    reply = agent.ask("infer", f"run {label}", inputs, handle=handle)
    outputs = from_file(reply.arrays, candidate.outputs)
    parity = parity_error(outputs, sample.outputs) if sample.outputs else None
    first_ms = reply.fields["ms"] if RUNNERS[candidate.runtime].UPLOADS_WEIGHTS else None
    return Opened(label, handle, parity, first_ms)


def _with_engine(agent: Agent, candidate: Candidate) -> dict[str, Any]:
    """Has the engine built, and returns the options that open it."""
    precision, nodes = candidate.precision, list(candidate.float32_nodes)
    build_engine(agent, candidate.path, precision, nodes)
    order = [each.name for each in (*candidate.inputs, *candidate.outputs)]
    return {"precision": precision, "float32_nodes": nodes, "order": order}


def _sample(bundle: Bundle, part: str) -> Sample:
    try:
        return bundle.sample(part)
    except (OSError, EOFError, ValueError, BadZipFile) as error:
        raise EdgemeterError(
            f"Cannot read the sample for {part} in {bundle.folder}: {error}. "
            "Export the model again."
        ) from error
