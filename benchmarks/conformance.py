"""How many models export, and are right in TFLite 2.5, onnxruntime 1.10 and ncnn.

    python -m benchmarks.conformance nodes                 # the node tests that `onnx` ships
    python -m benchmarks.conformance float32 FIRST COUNT   # random graphs, from this seed on
    python -m benchmarks.conformance int8 FIRST COUNT

Run it from the checkout, after `make test-quick` has installed the old runtimes. It prints each
export that is not right, then the counts, and exits with 1 if any is worse than refused.
"""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.export.conformance.node_cases import node_cases
from tests.export.conformance.random_graphs import random_model
from tests.export.conformance.trial import FAULTS, RIGHT, Trial
from tests.export.old_runtimes import OldRuntimes


def outcomes(kind, numbers, folder, old_runtimes):
    if kind == "nodes":
        for name, (model, inputs, outputs) in node_cases().items():
            yield from (
                (name, x) for x in Trial(model, inputs, folder, old_runtimes).against(outputs)
            )
        return
    first, count = map(int, numbers)
    for seed in range(first, first + count):
        trial = Trial(*random_model(seed), folder, old_runtimes)
        yield from ((seed, x) for x in (trial.in_int8() if kind == "int8" else trial.in_float32()))


def main(kind, *numbers):
    counts = Counter()
    with TemporaryDirectory() as scratch, closing(OldRuntimes(Path(scratch))) as runtimes:
        for name, outcome in outcomes(kind, numbers, Path(scratch), runtimes):
            counts[outcome.board, outcome.verdict] += 1
            if outcome.verdict != RIGHT:
                print(name, outcome.board, f"{outcome.verdict}:", outcome.detail, flush=True)
    for (board, verdict), count in sorted(counts.items()):
        print(f"{board}: {count} {verdict}")
    return any(verdict in FAULTS for _, verdict in counts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
