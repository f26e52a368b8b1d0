"""The timing loop."""

import gc
from time import perf_counter
from typing import Any, Dict, List

from ..runtimes.base import Runner


def time_inferences(runner: Runner, min_runs: int, max_runs: int, seconds: float) -> Dict[str, Any]:
    """Time single inferences for `seconds`, but at least `min_runs` and at most `max_runs` of them.

    Returns every sample: "ms" for the calls, and "blocks_ms" for the blocks seen inside them.
    """
    samples: List[float] = []
    blocks: Dict[str, List[float]] = {}
    run = runner.run
    gc.disable()
    try:
        runner.restore_inputs()
        run()  # not timed: it wins back the caches from whichever model ran last
        deadline = perf_counter() + seconds
        while len(samples) < max_runs:
            runner.restore_inputs()
            start = perf_counter()
            run()
            stop = perf_counter()
            samples.append((stop - start) * 1000)
            for part, elapsed in runner.block_seconds().items():
                blocks.setdefault(part, []).append(elapsed * 1000)
            if len(samples) >= min_runs and stop >= deadline:
                break
    finally:
        gc.enable()
    return {"ms": samples, "blocks_ms": blocks}
