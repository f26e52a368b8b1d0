"""The plot of accuracy against latency on each device, with the Pareto front."""

import math
from collections.abc import Sequence
from itertools import cycle

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from edgemeter.reports.analysis.choices import badness, choices, deciding_metric, total_ms
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import distinct, metrics_of, scored_on, timing_of
from edgemeter.reports.pictures.panels import label, panels
from edgemeter.reports.tables.table import by_device
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.results import Result
from edgemeter.statistics import pareto_front, time_of
from edgemeter.tasks.registry import METRICS

CAPTION = (
    "The dotted line is the Pareto front: nothing is both faster and more accurate than a point "
    "on it. The ring is the fastest file that keeps the accuracy. Bars are 95% intervals."
)
MARKERS = "os^DvPX*<>"
LEGEND_COLUMNS = 3
LOG_AXIS_FROM = 4  # the slowest time over the fastest


def draw(results: Sequence[Result]) -> Figure | None:
    """The plot, with a panel for each data set and device, or None if nothing was scored."""
    scored = [x for x in results if math.isfinite(badness(x)) and math.isfinite(total_ms(x))]
    if not scored:
        return None
    models = distinct(each.model.name for each in scored)
    palette = colormaps["tab10" if len(models) <= 10 else "tab20"]
    colours = {name: palette(at % palette.N) for at, name in enumerate(models)}
    markers = dict(zip(distinct(map(variant_of, scored)), cycle(MARKERS)))
    chosen = [each.chosen for each in choices(results)]
    places = distinct((scored_on(each), each.device.name) for each in by_device(scored))
    legend_rows = math.ceil(max(len(colours), 2 * len(markers)) / LEGEND_COLUMNS)
    figure, grid = panels(len(places), 3.8, 0.2 * legend_rows)
    first_of: dict[str | None, Axes] = {}
    for axes, (data, device) in zip(grid, places, strict=True):
        here = [x for x in scored if (scored_on(x), x.device.name) == (data, device)]
        if first_of.setdefault(data, axes) is not axes:
            axes.sharey(first_of[data])
        front = pareto_front(here, lambda each: (total_ms(each), badness(each)))
        axes.step(list(map(total_ms, front)), list(map(_score, front)), ":k", where="post", lw=1)
        for each in here:
            timing, ms, score = timing_of(each, WHOLE_MODEL), total_ms(each), _score(each)
            colour, marker = colours[each.model.name], markers[variant_of(each)]
            axes.plot(ms, score, marker=marker, color=colour, ms=6, mec="w", mew=0.4)
            if timing and (interval := time_of(timing).interval_ms):
                axes.plot(interval, [score, score], color=colour, lw=1)
            if any(each is choice for choice in chosen):
                axes.plot(ms, score, "o", ms=14, mfc="none", mec="black")
        _name_axes(axes, here, f"{label(device)}\n{label(data or '')}")
    swatches = [Line2D([], [], color=each, lw=6) for each in colours.values()]
    shapes = [Line2D([], [], color="0.3", marker=each, ls="") for each in markers.values()]
    columns = LEGEND_COLUMNS if len(places) > 1 else 1 + (len(models) > 3)
    figure.legend(swatches, list(map(label, colours)), loc="outside lower left", ncols=columns)
    figure.legend(shapes, list(markers), loc="outside lower right", ncols=2)
    return figure


def _score(result: Result) -> float:
    return metrics_of(result)[deciding_metric(result) or ""]


def _name_axes(axes: Axes, results: Sequence[Result], title: str) -> None:
    metric = METRICS[deciding_metric(results[0]) or ""]
    better = "higher" if metric.higher_is_better else "lower"
    axes.set(title=title, xlabel="Latency [ms]", ylabel=f"{metric.heading}, {better} is better")
    axes.margins(0.08)
    axes.grid()
    times = list(map(total_ms, results))
    if max(times) > LOG_AXIS_FROM * min(times):
        axes.set_xscale("log")
        steps = (1, 2, 5) if max(times) < 200 * min(times) else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
