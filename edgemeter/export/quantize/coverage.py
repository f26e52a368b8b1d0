"""How much of each tensor's tails the int8 grids cover."""

import math
from typing import NamedTuple


class Coverage(NamedTuple):
    """The settings by which channels are balanced, and their grids chosen."""

    deviations: float  # from a channel's mean, past which balancing ignores its values
    least_range: float  # of a channel, as a share of its layer's: a silent one may not stay so
    clipping_weight: float  # of a squared error from clipping, against one from rounding


# Unseen frames reach further, and large values tend to carry the meaning.
WIDE = Coverage(math.inf, least_range=1 / 16, clipping_weight=6)
# For heavy tails, under which the usual values would have only a few steps.
TIGHT = Coverage(8, least_range=1 / 64, clipping_weight=1 / 4)
