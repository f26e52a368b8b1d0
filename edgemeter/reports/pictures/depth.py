"""Photo, ground truth, and the float and quantized predictions, side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from edgemeter.export.bundle import EDGE_TPU
from edgemeter.reports.columns import accuracy_of, distinct
from edgemeter.reports.loading import variant_of
from edgemeter.reports.pictures.panels import label
from edgemeter.reports.previews import FRAMES, decode
from edgemeter.reports.results import DepthPreview, Result

CAPTION = (
    "Predictions made on the devices named. A row shares one colour scale; white is a hole in "
    "the ground truth, or a prediction that is not above 0."
)
ROOM = 1.2  # on the colour scale, for predictions beyond the true range
FEW_MODELS = 2  # more get one frame each


def draw(results: Sequence[Result]) -> Figure | None:
    # Where an accelerator ran a precision, its prediction is the one to look at.
    previewed = sorted(filter(_previews, results), key=lambda each: each.runtime != EDGE_TPU)
    if not previewed:
        return None
    models = distinct(each.model.name for each in results if _previews(each))
    precisions = sorted({x.precision for x in previewed}, key=lambda x: (x != "fp32", x))
    rows = []
    for model in models:
        own = [each for each in previewed if each.model.name == model]
        frames = _previews(own[0])
        alike = [x for x in own if [y.photo for y in _previews(x)] == [y.photo for y in frames]]
        shown = [next((x for x in alike if x.precision == each), None) for each in precisions]
        count = FRAMES if len(models) <= FEW_MODELS else 1
        rows += [(model, at, frame, shown) for at, frame in enumerate(frames[:count])]

    columns = 2 + len(precisions)
    figure = Figure(figsize=(1.8 * columns + 1, 1.7 * len(rows)))
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (model, at, frame, shown) in zip(grid, rows, strict=True):
        truth = np.ma.masked_equal(decode(frame.truth_cm) / 100, 0)
        known = truth.compressed() if truth.count() else np.array([0, 1])
        scale = {"cmap": "viridis", "vmin": known.min() / ROOM, "vmax": known.max() * ROOM}
        line[0].imshow(decode(frame.photo))
        line[0].set_title(f"{label(model)}\nphoto", fontsize=8)
        colours = line[1].imshow(truth, **scale)
        line[1].set_title("ground truth", fontsize=8)
        for axes, result in zip(line[2:], shown, strict=True):
            if result:
                depth = decode(_previews(result)[at].predicted_cm) / 100
                axes.imshow(np.ma.masked_equal(depth, 0), **scale)
                axes.set_title(f"{label(result.device.name)}\n{variant_of(result)}", fontsize=8)
        for axes in line:
            axes.set_axis_off()
        figure.colorbar(colours, ax=line, label="m", aspect=10, pad=0.01, shrink=0.9)
    return figure


def _previews(result: Result) -> list[DepthPreview]:
    accuracy = accuracy_of(result)
    return accuracy.previews if accuracy else []
