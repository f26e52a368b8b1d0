"""The picture of a profile: a bar for each of the slowest modules."""

from matplotlib.figure import Figure

from edgemeter.reports.pictures.panels import label
from edgemeter.schemas.profile import Profile

BARS = 15
CAPTION = "The slowest modules, with their shares of the whole model's time."


def draw(profile: Profile) -> Figure:
    modules = profile.slowest_first[:BARS]
    figure = Figure(figsize=(7.5, 1 + 0.25 * len(modules)))
    axes, times = figure.add_subplot(), [profile.ms[each] for each in modules]
    bars = axes.barh(range(len(modules)), times, tick_label=list(map(label, modules)))
    axes.bar_label(bars, [f"{each / profile.whole_ms:.1%}" for each in times], padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.set_xlabel(f"Time [ms], of {profile.whole_ms:.3g} in all")
    return figure
