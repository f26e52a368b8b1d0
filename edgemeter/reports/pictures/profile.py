"""The picture of a profile: a bar for each of the slowest modules."""

from matplotlib.figure import Figure

from edgemeter.schemas.profile import Profile

BARS = 15
MAX_NAME = 56  # a longer name keeps its end, where names differ
CAPTION = "The slowest modules, with their shares of the whole model's time."


def draw(profile: Profile) -> Figure:
    modules = profile.slowest_first[:BARS]
    figure = Figure(figsize=(9, 1 + 0.25 * len(modules)))
    axes = figure.add_subplot()
    times = [profile.ms[module] for module in modules]
    names = [name if len(name) <= MAX_NAME else f"…{name[-MAX_NAME:]}" for name in modules]
    bars = axes.barh(range(len(modules)), times, tick_label=names)
    axes.bar_label(bars, [f"{ms / profile.whole_ms:.1%}" for ms in times], padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12, y=0.02)
    quantity = "Estimated time" if profile.instructions else "Time"
    axes.set_xlabel(f"{quantity} [ms], of {profile.whole_ms:.3g} in all")
    return figure
