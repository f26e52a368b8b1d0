"""Running an ncnn file on the host."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgemeter.export.graph.evaluation import Predict
from edgemeter.runtimes.ncnn import NcnnRunner


def open_ncnn(content: bytes) -> Predict:
    """A function that runs what `write_ncnn` wrote. Its outputs are floats, in ncnn's shapes."""
    with TemporaryDirectory() as scratch:
        paths = Path(scratch, "param"), Path(scratch, "bin")
        for path, part in zip(paths, content.split(b"\0", 1), strict=True):
            path.write_bytes(part)
        runner = NcnnRunner(str(paths[0]), str(paths[1]))

    def run(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        runner.set_inputs(inputs)
        runner.run()
        return runner.get_outputs()

    return run
