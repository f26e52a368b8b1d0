"""How large the models' losses may be on unseen frames, given the few that judged them."""

import math
from collections.abc import Sequence

import numpy as np

from edgemeter.schemas.shrinking import Verdict

CONFIDENCE = 0.9
MIN_PARTS = 4
_NEAR = 2  # standard errors past the budget, from where luck could have brought a model in
_DRAWS = 20_000


def upper_bounds(verdicts: Sequence[Verdict], frames: int, budget: float) -> list[float]:
    """For each verdict, a loss that is not passed on all frames like these.

    Nine times in ten, no model that is past the budget gets a bound within it, not even the
    luckiest. This is Romano and Wolf's step-down test: a model that has passed no longer widens
    the margin of the rest.
    """
    if not verdicts:
        return []
    by_part = np.array([verdict.loss_by_part for verdict in verdicts])
    by_part = by_part[:, ~np.isnan(by_part).all(0)]  # a part without labels
    losses = np.array([verdict.loss for verdict in verdicts])
    if (parts := by_part.shape[1]) < MIN_PARTS:
        return [math.inf] * len(verdicts)
    is_sound = np.isfinite(by_part).all(1) & np.isfinite(losses)
    by_part[~is_sound] = 0
    # Where the scores tie, that may be luck: the next frame could be lost outright.
    least_errors = (by_part == 0).any(1) * [verdict.frame_worth for verdict in verdicts] / frames
    errors = np.maximum(by_part.std(1, ddof=1) / math.sqrt(parts), least_errors)
    bounds, is_open = np.full(len(verdicts), math.inf), is_sound.copy()
    while is_open.any():
        rivals = by_part[is_open & (losses <= budget + _NEAR * errors)]
        bounds[is_open] = (losses + _critical_value(rivals, parts) * errors)[is_open]
        if (bounds[is_open] > budget).all():
            break
        is_open &= bounds > budget
    return np.fmax(bounds, [verdict.plain_loss for verdict in verdicts]).tolist()


def _critical_value(by_part: np.ndarray, parts: int) -> float:
    """The standard errors that the luckiest of these models may be off: a max-t quantile.

    Models that err on the same frames are lucky together, and so need little more than one does.
    """
    random = np.random.default_rng(0)
    residuals = by_part - by_part.mean(1, keepdims=True)
    directions = [row / np.linalg.norm(row) for row in residuals if row.any()] or np.eye(1, parts)
    luck = (random.standard_normal((_DRAWS, parts)) @ np.transpose(directions)).max(1)
    spread = np.sqrt(random.chisquare(parts - 1, _DRAWS) / (parts - 1))
    return float(np.quantile(luck / spread, CONFIDENCE))
