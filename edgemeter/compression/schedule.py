"""Decides what to try next: a deeper cut, a smaller input, or more training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from edgemeter.compression.standing import Standing, loss_of
from edgemeter.schemas.shrinking import Move, Trial

ROUNDS = 10  # a model trains for about this part of the whole time
FIRST_STEP, LEAST_STEP = 0.15, 0.025  # shares of the parent's time
LONGEST_STEP, _MOST_STEP = 0.25, 0.65
_REACH = 1.8  # times the budget: a bound that more training may still bring within it
_RETRAININGS = 2
_SHORT = 0.3  # of a round


@dataclass(frozen=True)
class Plan:
    """A model to make from one that was tried."""

    parent: Trial
    move: Move
    saving: float = 0  # a share of the parent's time
    rounds: float = 1  # of training
    may_overshoot: bool = False  # as sizes come in large steps


def plans(standing: Standing) -> Iterator[Plan]:
    """What to try next. Each further plan is for when those before it cannot be made."""
    original, moves = standing.original, {trial.move for trial in standing.trials}
    step, rounds = FIRST_STEP, 1.0
    if (max_ms := standing.goal.max_ms) is not None:
        if standing.is_in_time(original):
            return
        step, rounds = _step_towards(original, max_ms), _SHORT
    if "size" not in moves:
        yield Plan(original, "size", step, 0, may_overshoot=True)
    # A smaller input is judged untrained first, since on few photos training may do it harm.
    if (last := standing.trials[-1]).move == "size" and (
        max_ms or not standing.keeps_accuracy(last)
    ):
        yield Plan(last, "training", rounds=_SHORT)
    if "cuts" not in moves:
        yield Plan(original, "cuts", step, rounds)
    yield from _within_loss(standing) if max_ms is None else _within_time(standing, max_ms)


def _within_loss(standing: Standing) -> Iterator[Plan]:
    """Go down while the budget holds. Past it, train on if that may do, or else step back."""
    budget = standing.goal.max_loss
    accurate = filter(standing.keeps_accuracy, standing.usable)
    best = min(accurate, key=lambda trial: (trial.time.median_ms, standing.bound(trial)))
    trained_on = {trial.parent for trial in standing.trials if trial.move == "training"}
    beyond = [
        trial
        for trial in standing.usable
        if trial.time.median_ms < best.time.median_ms and trial.number not in trained_on
        if not standing.keeps_accuracy(trial)
    ]
    beyond.sort(key=standing.bound)
    steps = [plan for move in _moves(standing) if (plan := _step_from(standing, best, move))]
    failed = {trial.move for trial in standing.trials[1:] if trial.parent == best.number}
    # A little of each way down does less harm than much of one, and a size is quickly tried.
    if (
        "cuts" in failed
        and "size" not in failed
        and _last_harms(standing).get("size", 0) < 2 * budget
    ):
        yield from (replace(plan, may_overshoot=True) for plan in steps if plan.move == "size")
    for trial in beyond:
        is_in_reach = standing.bound(trial) <= _REACH * budget
        if is_in_reach and _retrainings(standing, trial) < _RETRAININGS:
            yield Plan(trial, "training", rounds=1.3)
    yield from steps
    for trial in beyond:
        yield Plan(trial, "training", rounds=2)


def _step_from(standing: Standing, best: Trial, move: Move) -> Plan | None:
    """A step that is the longer, the more of the budget is left."""
    budget = standing.goal.max_loss
    slack = min(1, 1 - standing.bound(best) / budget) if budget else 0
    saving = 2 * LEAST_STEP + LONGEST_STEP * slack**2 if best.number else FIRST_STEP
    tried = [x for x in standing.trials[1:] if (x.parent, x.move) == (best.number, move)]
    # A step that the device did not feel is doubled, and one that went too far is halved.
    saving *= 2 ** sum(_saving(best, trial) <= 0 for trial in tried)
    saving = min([saving, *(_saving(best, x) / 2 for x in tried if _saving(best, x) > 0)])
    if not LEAST_STEP <= saving <= _MOST_STEP:
        return None
    return Plan(best, move, saving, rounds=move == "cuts")


def _within_time(standing: Standing, max_ms: float) -> Iterator[Plan]:
    """Go down in short rounds, and give the rest of the time to the best model that is in time."""
    if in_time := list(filter(standing.is_in_time, standing.usable)):
        yield Plan(min(in_time, key=loss_of), "training", rounds=math.inf)
        return
    made_from = (standing.trials[x.parent] for x in standing.trials if x.move != "training")
    left_behind = {_made(standing, trial).number for trial in made_from}
    newest = [x for x in standing.usable if _made(standing, x).number not in left_behind]
    for trial in sorted(
        newest or [standing.original], key=lambda own: _price(standing.original, own)
    ):
        for move in _moves(standing):
            is_size = move == "size"
            yield Plan(trial, move, _step_towards(trial, max_ms), 0 if is_size else _SHORT, is_size)


def _step_towards(trial: Trial, max_ms: float) -> float:
    return min(LONGEST_STEP, max(LEAST_STEP, 1.005 - max_ms / trial.time.high_ms))


def _moves(standing: Standing) -> list[Move]:
    """The two ways down. First is the one that last left the least harm for the time saved."""
    harms = _last_harms(standing)
    made = {trial.move: trial for trial in standing.trials[1:]}
    prices = {
        move: harm / max(_saving(standing.trials[made[move].parent], made[move]), 1e-3)
        for move, harm in harms.items()
    }
    moves: list[Move] = ["cuts", "size"]
    return sorted(moves, key=lambda move: prices.get(move, math.inf))


def _last_harms(standing: Standing) -> dict[Move, float]:
    """The loss that the last step of each kind added, at its best after any training."""
    harms: dict[Move, float] = {}
    latest = {trial.move: trial for trial in standing.trials[1:]}
    for trial in standing.trials[1:]:
        if (made := _made(standing, trial)) is latest[made.move]:
            added = loss_of(trial) - loss_of(standing.trials[made.parent])
            harms[made.move] = min(added, harms.get(made.move, math.inf))
    return harms


def _price(parent: Trial, trial: Trial) -> float:
    return (loss_of(trial) - loss_of(parent)) / max(_saving(parent, trial), 1e-3)


def _saving(parent: Trial, trial: Trial) -> float:
    return 1 - trial.time.median_ms / parent.time.median_ms


def _made(standing: Standing, trial: Trial) -> Trial:
    """The first trial that had this one's layers."""
    return _made(standing, standing.trials[trial.parent]) if trial.move == "training" else trial


def _retrainings(standing: Standing, trial: Trial) -> int:
    is_again = trial.move == "training"
    return 1 + _retrainings(standing, standing.trials[trial.parent]) if is_again else 0
