"""One device's share of a benchmark: load everything, time it, score it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from edgemeter.devices.accuracy import Entrant, score
from edgemeter.devices.agent import Agent
from edgemeter.devices.candidates import Opened, empty_candidate, job_candidates, open_candidate
from edgemeter.devices.plan import Job
from edgemeter.devices.rounds import time_in_rounds
from edgemeter.export.bundle import EDGE_TPU, WHOLE_MODEL, ModelFile
from edgemeter.export.parity import FLOAT32_TOLERANCE
from edgemeter.progress import Progress
from edgemeter.reports.results import DeviceFacts, Result, Timing
from edgemeter.tasks.evaluation import Dataset

# Kernels round differently, so an int8 file's error may grow by this share of the output's range,
# beyond doubling, before the compiled file is suspect.
ROUNDING_ALLOWANCE = 0.02


class DeviceRun:
    """Making one does the host's preparations, so that their faults show before any timing."""

    def __init__(
        self,
        agent: Agent,
        facts: DeviceFacts,
        jobs: Sequence[Job],
        modules: Mapping[str, Any],
        scratch: Path,
        progress: Progress,
    ) -> None:
        self._agent, self._facts, self._jobs, self._progress = agent, facts, jobs, progress
        self._candidates = [job_candidates(job, modules, scratch) for job in jobs]
        runtimes = dict.fromkeys(job.runtime for job in jobs)
        empty = {runtime: empty_candidate(runtime, jobs, scratch) for runtime in runtimes}
        self._empty = {runtime: each for runtime, each in empty.items() if each}
        self._opened: list[dict[str, Opened]] = []  # for each job, by part

    def time(self, command: str) -> list[Result]:
        """A result for each job, without accuracy."""
        self._open_jobs()
        empty = {name: open_candidate(self._agent, each) for name, each in self._empty.items()}
        everything = [each for parts in (*self._opened, empty) for each in parts.values()]
        time_in_rounds(self._agent, everything, self._progress)
        empty_ms = {
            name: float(np.median(np.concatenate(x.rounds_ms))) for name, x in empty.items()
        }
        return [
            Result(
                model=job.bundle.manifest.model,
                task=job.bundle.manifest.task,
                target=job.bundle.manifest.target,
                device=self._facts,
                runtime=job.runtime,
                precision=job.precision,
                command=command,
                measured_at=datetime.now(UTC).isoformat(timespec="seconds"),
                timings=_timings(job, parts),
                empty_call_ms=empty_ms.get(job.runtime),
                quantization=next((x.quantization for x in job.files if x.quantization), None),
            )
            for job, parts in zip(self._jobs, self._opened, strict=True)
        ]

    def add_accuracy(self, results: Sequence[Result], datasets: Mapping[str, Dataset]) -> None:
        """Score the trained models among the results that `time` returned."""
        for task_name, dataset in datasets.items():
            entrants = {}
            for index, result in enumerate(results):
                opened, candidate = self._opened[index], self._candidates[index]
                scorable = result.model.trained and WHOLE_MODEL in opened
                if scorable and result.task and result.task.name == task_name:
                    entrants[index] = Entrant(
                        opened[WHOLE_MODEL], candidate[WHOLE_MODEL], result.task
                    )
            if entrants:
                scores = score(self._agent, list(entrants.values()), dataset, self._progress)
                for index, accuracy in zip(entrants, scores, strict=True):
                    results[index].accuracy = accuracy

    def _open_jobs(self) -> None:
        device = self._facts.name
        for index, job in enumerate(self._jobs):
            self._progress.step(f"Loading models on {device}", index, len(self._jobs))
            candidates = self._candidates[index].items()
            parts = {part: open_candidate(self._agent, each) for part, each in candidates}
            self._opened.append(parts)
            for each in parts.values():
                if job.precision == "fp32" and (each.parity or 0) > FLOAT32_TOLERANCE:
                    self._progress.warn(
                        f"On {device}, {each.label} is off from PyTorch by {each.parity:.1e} of "
                        f"the output's range; float32 should be within {FLOAT32_TOLERANCE:.0e}."
                    )
            for file in job.files if job.runtime == EDGE_TPU else ():
                self._check_compiled(file, parts[file.part])

    def _check_compiled(self, file: ModelFile, opened: Opened) -> None:
        """The compiler is known to get some models wrong."""
        if (opened.parity or 0) > 2 * file.parity + ROUNDING_ALLOWANCE:
            self._progress.warn(
                f"On {self._facts.name}, {opened.label} is off from PyTorch by {opened.parity:.1%} "
                f"of the output's range, against {file.parity:.1%} before it was compiled. "
                "Score it with --data before relying on it."
            )


def _timings(job: Job, opened: dict[str, Opened]) -> list[Timing]:
    files = {file.part: file.path for file in job.files}
    mappings = {file.part: file.edge_tpu for file in job.files}
    # Blocks may compile for the Edge TPU where the whole model does not.
    hooked = opened[WHOLE_MODEL].block_rounds_ms if WHOLE_MODEL in opened else {}
    timings = []
    for part in job.bundle.manifest.parts:
        if part.name in opened:
            method = "whole" if part.name == WHOLE_MODEL else "block file"
            rounds_ms, parity = opened[part.name].rounds_ms, opened[part.name].parity
        elif part.name in hooked:
            method, rounds_ms, parity = "forward hooks", hooked[part.name], None
        else:
            continue
        timings.append(
            Timing(
                part=part.name,
                module=part.module,
                method=method,
                file=files.get(part.name, ""),
                rounds_ms=rounds_ms,
                parity=parity,
                first_ms=opened[part.name].first_ms if part.name in opened else None,
                edge_tpu=mappings.get(part.name),
            )
        )
    return timings
