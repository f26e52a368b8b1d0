"""The options of `run`, which are those of its three steps."""

from dataclasses import dataclass

from edgemeter.options.bench import BenchOptions
from edgemeter.options.export import ExportOptions, LoadOptions
from edgemeter.options.fields import Options
from edgemeter.options.report import ReportOptions


@dataclass(frozen=True)
class RunOptions(Options):
    """The options of `run`, grouped by step: loading, exporting, measuring and reporting."""

    loading: LoadOptions = LoadOptions()
    exporting: ExportOptions = ExportOptions()
    measuring: BenchOptions = BenchOptions()
    reporting: ReportOptions = ReportOptions()
