"""From what was measured of a job's candidates to the timings that are stored."""

from collections.abc import Mapping

from edgemeter.devices.candidates import Opened
from edgemeter.devices.plan import Job
from edgemeter.devices.stage import Entry
from edgemeter.export.bundle import EDGE_TPU, WHOLE_MODEL
from edgemeter.export.parity import FLOAT16_TOLERANCE, FLOAT32_TOLERANCE
from edgemeter.progress import Progress
from edgemeter.reports.results import Conditions, Timing
from edgemeter.runtimes.tensor_rt import WITHOUT_COPIES

# Kernels round differently, so an int8 file's error may grow by this share of the output's range,
# beyond doubling, before the compiled file is suspect.
ROUNDING_ALLOWANCE = 0.02


def check_parity(job: Job, part: str, opened: Opened, device: str, progress: Progress) -> None:
    error, start = opened.parity or 0, f"On {device}, {opened.label} is off from PyTorch by"
    if job.precision == "fp32" and error > FLOAT32_TOLERANCE:
        progress.warn(
            f"{start} {error:.1e} of the output's range; "
            f"float32 should be within {FLOAT32_TOLERANCE:.0e}."
        )
    if job.precision == "fp16" and error > FLOAT16_TOLERANCE:
        progress.warn(
            f"{start} {error:.1%} of the output's range in fp16. Export with --calibration, so "
            "that overflow is looked for on real inputs, and score it with --data."
        )
    if job.runtime == EDGE_TPU:  # the compiler is known to get some models wrong
        before = next(file.parity for file in job.files if file.part == part)
        if error > 2 * before + ROUNDING_ALLOWANCE:
            progress.warn(
                f"{start} {error:.1%} of the output's range, against {before:.1%} before it was "
                "compiled. Score it with --data before relying on it."
            )


def timings_of(job: Job, entries: Mapping[str, Entry]) -> list[Timing]:
    files = {file.part: file.path for file in job.files}
    mappings = {file.part: file.edge_tpu for file in job.files}
    opened = {part: each.opened for part, each in entries.items() if each.opened}
    # Blocks may compile for the Edge TPU where the whole model does not.
    hooked = opened[WHOLE_MODEL].block_rounds_ms if WHOLE_MODEL in opened else {}
    on_gpu = {part: each.block_rounds_ms.get(WITHOUT_COPIES) for part, each in opened.items()}
    timings = []
    for part in job.bundle.manifest.parts:
        if part.name in opened:
            method = "whole" if part.name == WHOLE_MODEL else "block file"
            rounds_ms, parity = opened[part.name].rounds_ms, opened[part.name].parity
            conditions = entries[part.name].conditions
        elif part.name in hooked:
            method, rounds_ms, parity = "forward hooks", hooked[part.name], None
            conditions = Conditions(states=entries[WHOLE_MODEL].conditions.states)
        else:
            continue
        entry = entries[part.name if part.name in opened else WHOLE_MODEL]
        timings.append(
            Timing(
                part=part.name,
                module=part.module,
                method=method,
                file=files.get(part.name, ""),
                rounds_ms=rounds_ms,
                processes=entry.processes,
                run=entry.run,
                parity=parity,
                first_ms=opened[part.name].first_ms if part.name in opened else None,
                edge_tpu=mappings.get(part.name),
                without_copies_ms=on_gpu.get(part.name),
                conditions=conditions,
            )
        )
    return timings
