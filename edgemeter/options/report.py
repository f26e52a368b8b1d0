"""The options of reporting results and comparing them."""

from dataclasses import dataclass

from edgemeter.options import parsing
from edgemeter.options.fields import Options, option


@dataclass(frozen=True)
class ReportOptions(Options):
    """What a report compares."""

    PANEL = "Report"

    baseline: str | None = option(
        None, "--baseline", "MODEL", "The model or family to compare the others with."
    )


@dataclass(frozen=True)
class CompareOptions(Options):
    """How much worse new results may be than old ones."""

    max_slowdown: float = option(
        0.05, "--max-slowdown", "SHARE", "Of the old time. Default: 5%.", parse=parsing.share
    )
    max_accuracy_loss: float = option(
        0.01, "--max-accuracy-loss", "SHARE", "Of the old score. Default: 1%.", parse=parsing.share
    )
    allow_unlike: bool = option(
        False, "--allow-unlike", None, "Compare other CPUs or runtime versions."
    )
