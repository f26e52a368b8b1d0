"""The options of reporting results and comparing them."""

from dataclasses import dataclass

from edgemeter.options.fields import Options, option, switch
from edgemeter.options.parsing import share


@dataclass(frozen=True)
class ReportOptions(Options):
    """What a report compares."""

    PANEL = "Report"

    baseline: str | None = option(None, "MODEL", "The model or family to compare the others with.")


@dataclass(frozen=True)
class CompareOptions(Options):
    """How much worse new results may be than old ones."""

    max_slowdown: float = option(0.05, "SHARE", "Of the old time. Default: 5%.", parse=share)
    max_accuracy_loss: float = option(0.01, "SHARE", "Of the old score. Default: 1%.", parse=share)
    allow_unlike: bool = switch("Compare other CPUs or runtime versions.")
