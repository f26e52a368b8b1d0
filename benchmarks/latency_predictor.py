"""The search's latency predictor, fitted as by default, on 50 other candidates.

    python benchmarks/latency_predictor.py SPACE [RUNTIME]

Time does not depend on the weights, so the supernet is untrained.
"""

import sys

import numpy as np
from interleaved import print_header, print_row

from edgemeter.models.registry import network_of
from edgemeter.options.bench import TimingOptions
from edgemeter.options.training import LatencyOptions
from edgemeter.progress import SILENT
from edgemeter.search.limit import draw_sample
from edgemeter.search.measuring import CandidateTimer, find_setting
from edgemeter.search.predictor import CLOSE_ENOUGH, Predictor
from edgemeter.search.spaces import space_named
from edgemeter.search.supernet import Supernet

SEEN, UNSEEN = 40, 50


def main(name, runtime=None):
    space = space_named(name)
    largest = space.config(space.largest, classes=10 if "small" in name else 1000)
    supernet, (low, high) = Supernet(space, network_of(largest)), space.parameters
    side = getattr(largest, "image", None) or (space.input_shape or [224])[-1]
    inputs = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    sample = draw_sample(
        space, SEEN + UNSEEN, lambda x: low <= supernet.count_parameters(x) <= high
    )
    setting, measured = find_setting(LatencyOptions(runtime=runtime)), {}
    for group in CandidateTimer(supernet, setting, TimingOptions(), inputs, SILENT).measure(sample):
        measured |= group
    times = np.array([measured[space.key(genome)].median_ms for genome in sample])

    sizes = np.array([supernet.count_parameters(genome) for genome in sample])
    by_size = np.polyval(np.polyfit(sizes[:SEEN], times[:SEEN], 1), sizes[SEEN:])
    errors = {
        "ours": Predictor(space, sample[:SEEN], times[:SEEN]).errors(sample[SEEN:], times[SEEN:]),
        "a line through the parameters": np.abs(by_size / times[SEEN:] - 1),
    }
    print(f"{name}, {setting}: {times.min():.3g} to {times.max():.3g} ms")
    print_header("Predictor", "Within 10%", "Median error", "Worst")
    for title, own in errors.items():
        close = f"{sum(error <= CLOSE_ENOUGH for error in own)} of {UNSEEN}"
        print_row(title, close, f"{np.median(own):.1%}", f"{max(own):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
