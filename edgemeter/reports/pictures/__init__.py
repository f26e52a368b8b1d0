"""A report's pictures. One is left out where the results have nothing for it."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import matplotlib.style

from edgemeter.own_files import png_of
from edgemeter.reports.pictures import accuracy, predictions, times
from edgemeter.reports.render.document import Picture
from edgemeter.schemas.results import Result
from edgemeter.tasks.registry import TASKS

STYLE = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 120,
}
KINDS: list[tuple[str, str, str, Callable[[Sequence[Result]], Any]]] = [
    ("accuracy", "Accuracy against latency", accuracy.CAPTION, accuracy.draw),
    ("blocks", "Blocks beside the total", times.BLOCKS_CAPTION, times.draw_blocks),
    ("latency", "Latency distributions", times.SAMPLES_CAPTION, times.draw_samples),
    *(
        (x.name, x.pictures.title, x.pictures.caption, partial(predictions.draw, x))
        for x in TASKS.values()
        if x.pictures
    ),
]


def draw_pictures(results: Sequence[Result]) -> list[Picture]:
    """Draw each picture that the results have data for, as a PNG."""
    pictures = []
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the name in full
        for name, title, caption, draw in KINDS:
            if figure := draw(results):
                pictures.append(Picture(name, title, caption, png_of(figure)))
    return pictures
