"""The conditions that a report's figures were measured under, as lines of plain text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from edgemeter.reports.analysis.values import distinct, grouped, has_many_blocks, scored_on
from edgemeter.schemas.enums import TORCH
from edgemeter.schemas.results import Result
from edgemeter.statistics import time_of

REPLAY_NOTE = (
    "The torch runtime makes the module's calls from generated source, so its time leaves out "
    "the module's own Python."
)


def describe_conditions(results: Sequence[Result]) -> list[str]:
    """Lines on the devices, sampling, blocks, data and dates behind the results."""
    timings = [timing for result in results for timing in result.timings]
    samples = _span(time_of(timing).samples for timing in timings)
    rounds = _span(len(timing.rounds_ms) for timing in timings)
    threads = "one thread"
    if any(result.threads > 1 for result in results):
        threads += " unless a row names more"
    sampling = (
        f"Samples: {samples} for each time, in {rounds} rounds after a warm-up, on {threads}. "
        "The median and its interval come from the rounds' medians."
    )
    replays = any(result.runtime == TORCH and result.device.replays_torch for result in results)
    return [
        *map(_device, grouped(results, lambda result: result.device.name).values()),
        *([sampling] if timings else []),
        *_heap([result for result in results if result.timings]),
        *([REPLAY_NOTE] if replays else []),
        *distinct(line for result in results for line in result.device.advice),
        *_blocks(results),
        *distinct(filter(None, map(_scoring, results))),
        f"Measured: {_span(result.measured_at[:10] for result in results)} (UTC).",
    ]


def _blocks(results: Sequence[Result]) -> list[str]:
    """Lines that say which module each block is. A model with many names them in its own table."""
    models = defaultdict(list)
    for result in results:
        blocks = [f"{run.part} is {run.module}" for run in result.parts if run.module]
        if blocks and not has_many_blocks([result]):
            models["; ".join(blocks)].append(result.model.name)
    if len(models) == 1 and not has_many_blocks(results):
        return [f"Blocks: {blocks}." for blocks in models]
    return [
        f"Blocks of {', '.join(distinct(names))}: {blocks}." for blocks, names in models.items()
    ]


def _device(results: Sequence[Result]) -> str:
    device = results[0].device
    software = [f"Python {result.device.python}" for result in results]
    for result in results:
        version = result.device.runtimes.get(result.runtime, "")
        software.append(f"{result.runtime_label} {version}".strip())
    pinning = " or ".join(distinct(map(_pinning, results)))
    board = f"{device.board}, " if device.board else ""
    board += f"power mode {device.power_mode}, " if device.power_mode else ""
    targets = ", ".join(distinct(result.target for result in results))
    return (
        f"Device {device.name}: {board}{device.cpu} ({device.machine}), {pinning}; "
        f"{device.system}; {', '.join(distinct(software))}; target {targets}."
    )


def _pinning(result: Result) -> str:
    device = result.device
    if device.emulation:
        return f"emulated, with times estimated for {device.emulation.ghz:g} GHz"
    if device.pinned_core is None:
        return "not pinned"
    if result.threads == 1:
        return f"pinned to core {device.pinned_core}"
    return f"pinned to cores {', '.join(map(str, sorted(device.cores[: result.threads])))}"


def _heap(results: Sequence[Result]) -> list[str]:
    """A line on the steady heap, which a program of the user's own does not have by default."""
    steady = [result.device.steady_heap for result in results]
    if not any(steady):
        return []
    return [
        f"Heap: {'every time was' if all(steady) else 'some times were'} taken with freed memory "
        "kept in the process. With glibc's defaults, a runtime that allocates in each inference, "
        "as PyTorch does, may lose time to page faults. MALLOC_MMAP_MAX_=0 and "
        "MALLOC_TRIM_THRESHOLD_=2147483647 give your program the same heap."
    ]


def _scoring(result: Result) -> str | None:
    data = scored_on(result)
    return f"Data: {data}; {result.task.describe()}." if data and result.task else None


def _span(values: Iterable[int] | Iterable[str]) -> str:
    ordered = sorted(values)
    return " to ".join(distinct(map(str, ordered[:1] + ordered[-1:])))
