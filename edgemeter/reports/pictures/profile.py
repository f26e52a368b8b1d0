"""The picture of a profile: a bar for each of the slowest modules."""

from matplotlib.figure import Figure

from edgemeter.schemas.profile import Profile

BARS, MAX_NAME = 15, 56
CAPTION = "The slowest modules, with their shares of the whole model's time."


def draw(profile: Profile) -> Figure:
    modules = profile.slowest_first[:BARS]
    figure = Figure(figsize=(9, 1 + 0.25 * len(modules)))
    axes, times = figure.add_subplot(), [profile.ms[each] for each in modules]
    names = [x if len(x) <= MAX_NAME else f"…{x[-MAX_NAME:]}" for x in modules]  # ends differ
    bars = axes.barh(range(len(modules)), times, tick_label=names)
    axes.bar_label(bars, [f"{each / profile.whole_ms:.1%}" for each in times], padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    axes.set_xlabel(f"Time [ms], of {profile.whole_ms:.3g} in all")
    return figure
