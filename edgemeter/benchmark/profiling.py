"""Profiles one file on a device: the whole model and its steps, in turns."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np

from edgemeter.backends.runnable import Runnable
from edgemeter.benchmark.estimates import estimate_ms
from edgemeter.benchmark.measurement import count_warm
from edgemeter.benchmark.session import Session
from edgemeter.devices.agent import Agent, Loaded
from edgemeter.devices.loading import load
from edgemeter.errors import EdgemeterError
from edgemeter.options.sampling import Sampling
from edgemeter.planning.rows import Row
from edgemeter.progress import Progress
from edgemeter.runtimes.tensors import to_file
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.profile import Profile
from edgemeter.statistics import estimate

NO_MODULE = "(forward)"  # the row for steps that belong to no submodule


def _module_of(known: Collection[str], name: str) -> str | None:
    """The module in a name such as "stem.conv/Conv_2"."""
    # A node of the user's own ONNX file may have slashes in its name.
    prefixes = [name[: slash.start()] for slash in re.finditer("/", name)]
    modules = [prefix for prefix in prefixes if prefix in known]
    return modules[-1] if modules else next(iter(prefixes), None)


def profile_row(row: Row, sampling: Sampling, scratch: Path, progress: Progress) -> Profile:
    backend = row.backend
    manifest = row.bundle.manifest
    assert backend.profiler
    file = next(file for file in row.files if file.part == WHOLE_MODEL)
    runnable = Runnable.of(row.bundle, file, backend.name)
    if load_error := backend.load_error(runnable, row.device.facts):
        raise EdgemeterError(load_error)
    plan = backend.profiler(runnable, partial(_module_of, manifest.module_macs), scratch)
    with closing(Session(row.device.spec, [backend], Event(), progress)) as session:
        agent = session.agent()
        whole = load(agent, backend, runnable)
        stepped = load(agent, backend, runnable, plan)
        inputs = to_file(runnable.sample.inputs, runnable.inputs)
        instructions = 0
        if row.device.spec.emulated:
            _, work = count_warm(agent, backend, whole, inputs)
            count_warm(agent, backend, stepped, inputs)
            whole_ms, instructions = estimate_ms(row, work), work.instructions
        else:
            whole_ms = _time_in_turns(agent, whole, stepped, inputs, sampling)
        steps = agent.request("steps", "read the profile", handle=stepped.handle).fields["ms"]
    if instructions:  # an emulated clock shows a nanosecond for each
        steps = {step: ms * 1e6 / instructions * whole_ms for step, ms in steps.items()}
    by_module: dict[str, float] = defaultdict(float)
    for step, ms in steps.items():
        by_module[plan.module_of_step(step) or NO_MODULE] += max(ms, 0)
    return Profile(
        title=runnable.label,
        method=plan.method,
        whole_ms=whole_ms,
        ms=by_module,
        macs=manifest.module_macs,
        error_shares=file.error_shares,
        operators=manifest.module_operators,
        instructions=instructions,
    )


def _time_in_turns(
    agent: Agent, whole: Loaded, stepped: Loaded, inputs: Sequence[np.ndarray], sampling: Sampling
) -> float:
    """The whole model's median time in ms. The profiler keeps the times of its own steps."""
    agent.infer(whole, inputs)
    agent.infer(stepped, inputs)
    agent.time(whole, sampling.warm_up)
    rounds = []
    for _ in range(sampling.rounds):
        rounds.append(agent.time(whole, sampling.turn).ms)
        agent.time(stepped, sampling.turn)
    return estimate(rounds).median_ms
