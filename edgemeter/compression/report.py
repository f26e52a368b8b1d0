"""The report of `shrink`: the answer, what was removed, and every model that was tried."""

import math
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from matplotlib.figure import Figure

from edgemeter.compression.folder import model_file
from edgemeter.compression.standing import Standing, loss_of
from edgemeter.models.trained import BEST_ONNX
from edgemeter.reports.render.markdown import bullets, escape, render_table
from edgemeter.reports.tables.table import Table
from edgemeter.schemas.shrinking import Trial
from edgemeter.tasks.base import Metric

_MOVES = {"cuts": "cuts", "size": "a smaller input", "training": "more training"}
_SHOWN_BUDGETS = 5  # the plot ends there, or a ruined model would flatten the rest


@dataclass(frozen=True)
class Findings:
    """What a run has found, and how it was judged."""

    name: str
    standing: Standing
    metric: Metric | None  # None without labels
    disagreement_means: str
    views: int
    took_all_frames: bool
    photos: str  # how many, and of what
    timed_as: str
    minutes: float

    @property
    def harm(self) -> str:
        return f"loss of {self.metric.title}" if self.metric else "disagreement with the original"

    @property
    def is_estimated(self) -> bool:
        return bool(self.standing.original.time.instructions)

    def line(self, trial: Trial) -> str:
        """A trial's time and harm, in a sentence."""
        original, time = self.standing.original, trial.time
        text = f"Model {trial.number} " if trial.number else "The original "
        text += f"{'is estimated at' if self.is_estimated else 'takes'} {time.median_ms:.3g} ms"
        text += f" ({time.instructions / 1e6:.1f} M instructions)" if time.instructions else ""
        if not trial.number:
            return text + (f", with {self._score(trial)}." if self.metric else ".")
        text += f", {original.time.median_ms / time.median_ms:.2f}x as fast as the original. "
        return text + (
            f"Its {self.harm} is {loss_of(trial):z.1%}, and at most "
            f"{self.standing.bound(trial):z.1%} on unseen frames."
        )

    def answer(self) -> list[str]:
        """The outcome, in a few sentences."""
        standing, goal = self.standing, self.standing.goal
        limits = [f"{goal.max_ms:g} ms"] if goal.max_ms else []
        limits += [f"{goal.max_loss * 100:g}% {self.harm}"] if math.isfinite(goal.max_loss) else []
        within, lines = " and ".join(limits), [self.line(standing.original)]
        if (chosen := standing.chosen) is standing.original:
            return [f"The original is within {within} already, so {BEST_ONNX} is that.", *lines]
        if chosen:
            best = "most accurate" if goal.max_ms else "fastest"
            first = f"{BEST_ONNX} is model {chosen.number}, the {best} within {within}."
            return [first, self.line(chosen), *lines]
        first = f"No smaller model of {self.name} was shown to be within {within}."
        if not (smaller := standing.trials[1:]):
            return [first, *lines, "None could be made in that time. Give more --minutes."]
        in_time = list(filter(standing.is_in_time, smaller))
        fastest = min(smaller, key=lambda trial: trial.time.median_ms)
        nearest = min(in_time, key=standing.bound, default=fastest)
        is_unsure = in_time and loss_of(nearest) <= goal.max_loss < standing.bound(nearest)
        advice = "more --minutes, more photos"
        if is_unsure and self.took_all_frames:
            advice = "more --validation frames"
        elif is_unsure:
            advice = "--fresh with more --minutes, in which more of the frames are judged"
        return [first, self.line(nearest), *lines, f"Give {advice}, or a wider limit."]

    def page(self, plot: str) -> str:
        """The report as Markdown. `plot` is the picture's file."""
        sections = [f"# edgemeter shrink: {escape(self.name)}", bullets(self.answer())]
        sections.append(f"![Each model's {self.harm}, against its time]({quote(plot)})")
        if (chosen := self.standing.chosen) and chosen.changes:
            sections += ["## What was removed", bullets([f"{x}." for x in chosen.changes.values()])]
        sections += [render_table(self._table()), "## Method", bullets(self._method())]
        return "\n\n".join(sections) + "\n"

    def figure(self) -> Figure:
        standing = self.standing
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        budget = standing.goal.max_loss
        top = 100 * _SHOWN_BUDGETS * max(budget, 0.02)

        def place(trial: Trial) -> tuple[float, float]:
            return trial.time.median_ms, min(100 * loss_of(trial), top, 1000)

        def draw(trials: list[Trial], style: str, label: str, **look: Any) -> None:
            if trials:
                axes.plot(
                    *zip(*sorted(map(place, trials)), strict=True), style, label=label, **look
                )

        for trial in standing.trials[1:]:
            ms, loss = place(trial)
            axes.vlines(ms, loss, min(100 * standing.bound(trial), top, 1000), color="0.8")
            axes.annotate(str(trial.number), (ms, loss), (5, 3), textcoords="offset points")
        is_shown = [trial for trial in standing.trials[1:] if 100 * loss_of(trial) < top]
        draw(is_shown, ".", "tried, with its margin", color="0.5")
        draw([x for x in standing.trials[1:] if x not in is_shown], "v", "far worse", color="0.5")
        draw([x for x in standing.frontier if x in is_shown], "o-", "frontier", color="C0")
        draw([standing.original], "s", "original", color="black")
        draw([*filter(None, [standing.chosen])], "*", "chosen", color="C1", markersize=16)
        if math.isfinite(budget):
            axes.axhline(100 * budget, color="C3", linestyle="--", label="budget")
        if standing.goal.max_ms:
            axes.axvline(standing.goal.max_ms, color="C3", linestyle=":", label="time limit")
        axes.invert_yaxis()  # so that up is more accurate
        axes.set(xlabel=self._time_heading, ylabel=f"{self.harm[0].upper()}{self.harm[1:]} [%]")
        axes.legend(loc="lower right")
        return figure

    @property
    def _time_heading(self) -> str:
        return "Estimate [ms]" if self.is_estimated else "Time [ms]"

    def _score(self, trial: Trial) -> str:
        assert self.metric and trial.verdict
        unit = f" {self.metric.unit}" if self.metric.unit else ""
        return f"{self.metric.title} {trial.verdict.score:.{self.metric.decimals}f}{unit}"

    def _table(self) -> Table:
        standing, rows = self.standing, []
        for trial in standing.trials:
            assert trial.verdict
            time, name = trial.time, str(trial.number or "original")
            row = {
                "Model": f"{name}, chosen" if trial is standing.chosen else name,
                "From": f"{trial.parent or 'original'}, by {_MOVES.get(trial.move)}"
                * bool(trial.number),
                "Kept as": model_file(trial.number) if trial in standing.frontier else "",
                "Input": "{}x{}".format(*trial.input_size),
                "MMAC": f"{trial.macs / 1e6:.1f}",
                self._time_heading: f"{time.median_ms:.3g} ({time.low_ms:.3g}–{time.high_ms:.3g})",
            }
            if time.instructions:
                row["Instructions [M]"] = f"{time.instructions / 1e6:.1f}"
            if self.metric:
                row[self.metric.heading] = f"{trial.verdict.score:.{self.metric.decimals}f}"
            row["Loss" if self.metric else "Disagreement"] = f"{loss_of(trial):z.1%}"
            row["At most"] = f"{standing.bound(trial):z.1%}"
            rows.append(row)
        note = (
            '"At most" adds a margin for the number of frames, and for choosing among these models '
            "on them. Nine times in ten, the chosen model keeps its budget on frames like these."
        )
        return Table("Models tried", list(rows[0]), [list(x.values()) for x in rows], 3, note)

    def _method(self) -> list[str]:
        times = "Times are estimates, from counts of" if self.is_estimated else "Times are of"
        judged = f"{self.standing.frames} frames that took no part in training"
        views = f", each in {self.views} views (mirrored or cropped)" if self.views > 1 else ""
        return [
            f"{times} the exported files, as {self.timed_as}.",
            f"The models learned from the original on {self.photos}, without labels. The "
            f"run has taken {self.minutes:.1f} minutes.",
            f"The {self.harm} was taken in float32 on {judged}{views}. "
            + (
                f"The {self.metric.title} is that of the frames as they are, and "
                f"{'higher' if self.metric.higher_is_better else 'lower'} is better."
                if self.metric
                else f"They have no labels, so it is no accuracy, but {self.disagreement_means}."
            ),
        ]
