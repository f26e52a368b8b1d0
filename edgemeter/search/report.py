"""A search's report, as Markdown and pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgemeter.own_files import OwnFiles
from edgemeter.reports.pictures.saving import picture_of
from edgemeter.reports.render.markdown import escape
from edgemeter.search.evolution import Scored, Strategy, frequencies, ranked
from edgemeter.search.limit import Timed
from edgemeter.search.predictor import describe_errors
from edgemeter.search.spaces import Space
from edgemeter.statistics import pareto_front

GENES_ACROSS = 5


@dataclass(frozen=True)
class SavedCandidate:
    """A candidate that has been written as a checkpoint."""

    file: str
    accuracy: float
    parameters: int
    timed: Timed | None


@dataclass
class Findings:
    """The results of a search, for its report."""

    space: Space
    strategy: Strategy
    frames: int
    setting: str = ""  # in which candidates were timed, if any were
    limit_ms: float = math.inf
    generations: list[list[Scored]] = field(default_factory=list)
    winner: SavedCandidate | None = None
    others: list[SavedCandidate] = field(default_factory=list)  # the runners-up, or the front
    # Of a search that measures.
    predictor_errors: list[float] = field(default_factory=list)
    timed: list[Timed] = field(default_factory=list)
    is_estimated: bool = False  # whether the times are an emulated board's

    @property
    def origin(self) -> str:
        """The word for where the times come from."""
        return "estimated" if self.is_estimated else "measured"

    @property
    def latency_heading(self) -> str:
        return "Estimated latency [ms]" if self.is_estimated else "Latency [ms]"


def write_report(folder: Path, findings: Findings) -> None:
    pictures = {}
    if findings.generations:
        pictures["accuracy"] = "The best accuracy by generation", _accuracy(findings.generations)
        pictures["genes"] = "Gene values among each generation's new candidates", _genes(findings)
    if findings.timed:
        pictures["front"] = f"Accuracy against {findings.origin} latency", _front(findings)
    paragraphs = ["# Search", summary(findings)]
    for name, (title, figure) in pictures.items():
        OwnFiles(folder).write(f"{name}.png", picture_of(figure))
        paragraphs.append(f"![{title}]({name}.png)")
    OwnFiles(folder).write("report.md", "\n\n".join(paragraphs) + "\n")


def summary(findings: Findings) -> str:
    """The report's text and its table of saved candidates, in Markdown."""
    strategy = findings.strategy
    scored = sum(map(len, findings.generations))
    paragraphs = [
        f"The {strategy.method} search (seed {strategy.seed}) scored {scored} candidates on "
        f"{findings.frames} validation frames, with the supernet's weights. They were chosen on "
        "those frames, so score the winner on test data."
    ]
    rows = [["File", "Top-1", "Parameters"], ["---", "--:", "--:"]]
    if findings.timed:
        limit_ms = findings.limit_ms
        limit = f", and the limit is {limit_ms:g} ms" if limit_ms < math.inf else ""
        bounds = "their ranges" if findings.is_estimated else "95% intervals"
        paragraphs.append(
            f"Times are {findings.origin}, with {bounds}, as {escape(findings.setting)}{limit}. "
            f"{describe_errors(findings.predictor_errors)}"
        )
        rows = [[*rows[0], findings.latency_heading], [*rows[1], "--:"]]
    for entry in filter(None, [findings.winner, *findings.others]):
        rows.append([entry.file, f"{entry.accuracy:.3f}", f"{entry.parameters:,}"])
        if time := entry.timed and entry.timed.time:
            rows[-1].append(f"{time.median_ms:.3g} ({time.low_ms:.3g}–{time.high_ms:.3g})")
    return "\n\n".join([*paragraphs, "\n".join(f"| {' | '.join(row)} |" for row in rows)])


def _accuracy(generations: Sequence[Sequence[Scored]]) -> Figure:
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    numbers = range(len(generations))
    dots = [(number, score) for number in numbers for _, score in generations[number]]
    axes.plot(*np.transpose(dots), ".", color="0.7", label="candidates")
    axes.plot([ranked(generations[: at + 1])[0][1] for at in numbers], ".-", label="best so far")
    axes.set(xlabel="Generation", ylabel="Validation top-1")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower right")
    return figure


def _genes(findings: Findings) -> Figure:
    genes = findings.space.genes
    shares = {
        number: frequencies(findings.space, [genome for genome, _ in scored])
        for number, scored in enumerate(findings.generations)
        if scored
    }
    rows = math.ceil(len(genes) / GENES_ACROSS)
    figure = Figure(figsize=(11, 1.6 * rows + 0.3), layout="constrained")
    for at, (name, values) in enumerate(genes.items()):
        axes = figure.add_subplot(rows, GENES_ACROSS, at + 1)
        layers = np.transpose([by_gene[at] for by_gene in shares.values()])
        axes.stackplot(list(shares), layers, labels=[f"{value:g}" for value in values], alpha=0.8)
        axes.set(title=name, yticks=[])
        axes.margins(0)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.legend(fontsize=7, loc="upper left", reverse=True)
    figure.supxlabel("Generation")
    return figure


def _front(findings: Findings) -> Figure:
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    points = [(timed.time.median_ms, timed.accuracy) for timed in findings.timed]
    axes.plot(*np.transpose(points), ".", color="0.7", label=findings.origin)
    front = pareto_front(points, lambda point: (point[0], -point[1]))
    axes.step(*np.transpose(front), "o-", where="post", label="front")
    if findings.limit_ms < math.inf:
        axes.axvline(findings.limit_ms, color="C3", linestyle="--", label="limit")
    axes.set(xlabel=findings.latency_heading, ylabel="Validation top-1")
    axes.legend(loc="lower right")
    return figure
