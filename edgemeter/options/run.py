"""The options of `run`, which are those of its three steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgemeter.options.bench import BenchOptions
from edgemeter.options.export import ExportOptions, LoadOptions
from edgemeter.options.fields import Options, option
from edgemeter.options.parsing import resolutions as sizes_in
from edgemeter.options.report import ReportOptions


@dataclass(frozen=True)
class RunOptions(Options):
    """The options of `run`, grouped by step: loading, exporting, measuring and reporting."""

    PANEL = "Export"

    resolutions: Sequence[tuple[int, ...]] = option(
        (), "HxW,...", "A row for each size of photo.", flag="--resolution", parse=sizes_in
    )
    loading: LoadOptions = LoadOptions()
    exporting: ExportOptions = ExportOptions()
    measuring: BenchOptions = BenchOptions()
    reporting: ReportOptions = ReportOptions()
