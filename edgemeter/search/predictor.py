"""Predicting a candidate's latency, as a sum of costs for each kind of work that it does."""

from collections.abc import Sequence

import numpy as np

from edgemeter.compression.cost import CostModel
from edgemeter.search.spaces import Genome, Space

CLOSE_ENOUGH = 0.1


class Predictor:
    """The cost model, fitted to candidates. Calling it with a genome gives milliseconds."""

    def __init__(self, space: Space, genomes: Sequence[Genome], times_ms: Sequence[float]) -> None:
        self._space = space
        self._model = CostModel(np.array([space.work(genome) for genome in genomes]), times_ms)

    def __call__(self, genome: Genome) -> float:
        return self._model(self._space.work(genome))

    def errors(self, genomes: Sequence[Genome], times_ms: Sequence[float]) -> list[float]:
        """The relative error of the prediction for each measured time."""
        pairs = zip(genomes, times_ms, strict=True)
        return [abs(self(genome) / time - 1) for genome, time in pairs]


def describe_errors(errors: Sequence[float]) -> str:
    close = sum(error <= CLOSE_ENOUGH for error in errors)
    return (
        f"On {len(errors)} candidates that it was not fitted to, the latency predictor's median "
        f"error is {np.median(errors):.1%} and its worst {max(errors):.1%}; {close} are within "
        f"{CLOSE_ENOUGH:.0%}."
    )
