"""The plot of accuracy against latency on each device, with the Pareto front."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from edgemeter.reports.analysis.choices import (
    badness,
    choices,
    deciding_metric,
    total_ms,
    total_range,
)
from edgemeter.reports.analysis.loading import variant_of
from edgemeter.reports.analysis.values import (
    distinct,
    grouped,
    margin_of,
    metric_kinds,
    metrics_of,
    scored_on,
)
from edgemeter.reports.pictures.panels import label, panels
from edgemeter.reports.tables.table import by_device
from edgemeter.schemas.results import Result
from edgemeter.statistics import pareto_front

CAPTION = (
    "The dotted line is the Pareto front: nothing is both faster and more accurate than a point "
    "on it. The ring is the fastest file that keeps the accuracy. Bars are 95% intervals, "
    "where there were enough rounds or frames for one."
)
MARKERS = "os^DvPX*<>"
LEGEND_COLUMNS = 3
MAX_LABELS = 24  # in a panel; of more points, only those on the front are named
_LETTER_WIDTH, _LINE_HEIGHT = 0.0125, 0.035  # of a label, as shares of a panel
LOG_AXIS_FROM = 4  # the slowest time over the fastest


def draw(results: Sequence[Result]) -> Figure | None:
    """The plot, with a panel for each data set and device, or None if nothing was scored."""
    timed = [result for result in results if math.isfinite(total_ms(result))]
    scored = [result for result in timed if math.isfinite(badness(result))]
    if not scored:
        return None
    models = distinct(result.model.name for result in scored)
    palette = colormaps["tab10" if len(models) <= 10 else "tab20"]
    colours = {name: palette(at % palette.N) for at, name in enumerate(models)}
    markers = dict(zip(distinct(map(variant_of, scored)), cycle(MARKERS)))
    chosen = {id(choice.chosen) for choice in choices(results)}
    places = grouped(by_device(scored), lambda result: (scored_on(result), result.device.name))
    legend_rows = math.ceil(max(len(colours), 2 * len(markers)) / LEGEND_COLUMNS)
    figure, grid = panels(len(places), 3.8, 0.2 * legend_rows)
    first_of: dict[str | None, Axes] = {}
    for axes, ((data, device), here) in zip(grid, places.items(), strict=True):
        if first_of.setdefault(data, axes) is not axes:
            axes.sharey(first_of[data])
        front = pareto_front(here, lambda result: (total_ms(result), badness(result)))
        axes.step(list(map(total_ms, front)), list(map(_score, front)), ":k", where="post", lw=1)
        for result in here:
            ms, score = total_ms(result), _score(result)
            colour, marker = colours[result.model.name], markers[variant_of(result)]
            axes.plot(ms, score, marker=marker, color=colour, ms=6, mec="w", mew=0.4)
            if interval := total_range(result):
                axes.plot(interval, [score, score], color=colour, lw=1)
            if margin := margin_of(result, deciding_metric(result) or ""):
                ends = [score - margin, score + margin]
                axes.plot([ms, ms], ends, color=colour, lw=0.6, alpha=0.6)
            if id(result) in chosen:
                axes.plot(ms, score, "o", ms=14, mfc="none", mec="black")
        _name_axes(axes, here, f"{label(device)}\n{label(data or '')}")
        _label_points(axes, here if len(here) <= MAX_LABELS else front[:MAX_LABELS], colours)
    swatches = [Line2D([], [], color=colour, lw=6) for colour in colours.values()]
    shapes = [Line2D([], [], color="0.3", marker=marker, ls="") for marker in markers.values()]
    columns = LEGEND_COLUMNS if len(places) > 1 else 1 + (len(models) > 3)
    figure.legend(swatches, list(map(label, colours)), loc="outside lower left", ncols=columns)
    figure.legend(shapes, list(markers), loc="outside lower right", ncols=2)
    return figure


def _label_points(axes: Axes, results: Sequence[Result], colours: Mapping[str, Any]) -> None:
    """Name each point by what tells it from the others. Labels that would touch are stacked."""
    has_models = len({result.model.name for result in results}) > 1
    has_variants = len(set(map(variant_of, results))) > 1
    axes.autoscale_view()
    to_shares = axes.transData + axes.transAxes.inverted()
    taken: list[tuple[float, float, float]] = []  # left, right and height, as shares of the axes
    for result in sorted(results, key=_score):
        text = label(result.model.name) if has_models else variant_of(result)
        if has_models and has_variants:
            text += f" {variant_of(result)}"
        point = total_ms(result), _score(result)
        across, up = to_shares.transform(point)
        width = _LETTER_WIDTH * len(text)
        left = across + 0.02 if across + width < 1 else across - 0.02 - width
        up += 0.02
        in_the_way = [height for start, end, height in taken if start < left + width and left < end]
        while any(abs(up - height) < _LINE_HEIGHT for height in in_the_way):
            up += _LINE_HEIGHT / 2
        taken.append((left, left + width, up))
        line = {"arrowstyle": "-", "color": "0.75", "lw": 0.4, "shrinkA": 0}
        style = {"size": 6, "color": colours[result.model.name], "arrowprops": line}
        annotation = axes.annotate(text, point, (left, up), textcoords="axes fraction", **style)
        annotation.set_in_layout(False)


def _score(result: Result) -> float:
    return metrics_of(result)[deciding_metric(result) or ""]


def _name_axes(axes: Axes, results: Sequence[Result], title: str) -> None:
    metric = metric_kinds(results[0])[deciding_metric(results[0]) or ""]
    better = "higher" if metric.higher_is_better else "lower"
    latency = "Estimated latency, with its range" if results[0].device.emulation else "Latency"
    axes.set(
        title=title, xlabel=f"{latency} [ms]", ylabel=f"{label(metric.heading)}, {better} is better"
    )
    axes.margins(0.08)
    axes.grid()
    times = list(map(total_ms, results))
    if max(times) > LOG_AXIS_FROM * min(times):
        axes.set_xscale("log")
        steps = (1, 2, 5) if max(times) < 200 * min(times) else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
