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

    The bounds hold together, nine times in ten, for all the models that are near the budget. So
    they also hold for the one that is chosen because it was lucky.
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
    least_errors = (by_part == 0).any(1) / frames
    errors = np.maximum(by_part.std(1, ddof=1) / math.sqrt(parts), least_errors)
    rivals = by_part[is_sound & (losses <= budget + _NEAR * errors)]
    bounds = losses + _critical_value(rivals, parts) * errors
    bounds = np.maximum(bounds, [verdict.plain_loss for verdict in verdicts])
    return np.where(is_sound, bounds, math.inf).tolist()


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
