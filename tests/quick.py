"""The public functions with the shortest sampling that still gives an interval."""

import edgemeter
from edgemeter.options.sampling import Burst, Sampling

SAMPLING = Sampling(
    rounds=6,
    rounds_per_process=1000,
    max_rounds=0,
    turn=Burst(3, 3, 0),
    warm_up=Burst(2, 2, 0),
    max_warm_ups=1,
)
ROUNDS = SAMPLING.rounds


def bench(*arguments, sampling=SAMPLING, **options):
    return edgemeter.bench(*arguments, sampling=sampling, **options)


def run(*arguments, **options):
    return edgemeter.run(*arguments, sampling=SAMPLING, **options)
