"""The public functions with the shortest sampling that still gives an interval."""

from dataclasses import replace

import edgemeter
from edgemeter.boards.registry import TARGETS
from edgemeter.options.export import ExportOptions, LoadOptions
from edgemeter.options.sampling import Burst, Sampling
from edgemeter.planning.exports import options_for
from edgemeter.progress import SILENT
from edgemeter.schemas.enums import Format
from edgemeter.workflows.export import Exporter, load

SAMPLING = Sampling(
    rounds=6,
    rounds_per_process=1000,
    max_rounds=0,
    turn=Burst(3, 3, 0),
    warm_up=Burst(2, 2, 0),
    max_warm_ups=1,
    gpu_warm_up=Burst(1, 1, 0),
    measures_memory=False,
    times_frames=False,
)
ROUNDS = SAMPLING.rounds


def bench(*arguments, sampling=SAMPLING, **options):
    return edgemeter.bench(*arguments, sampling=sampling, **options)


def run(*arguments, **options):
    return edgemeter.run(*arguments, sampling=SAMPLING, **options)


def export_for_boards(model, folder, **options):
    """The model's bundles for the Coral and the TX1, from one trace, as `run` would write them.

    The Coral's has ncnn files too, if ncnn can run the model.
    """
    exporter = Exporter(load(model, LoadOptions(), SILENT))
    boards, asked = [TARGETS["coral"], TARGETS["jetson-tx1"]], ExportOptions(**options)
    coral, tx1 = (options_for(board, boards, asked)[0] for board in boards)
    coral = replace(coral, extra_formats=[Format.NCNN])
    return [exporter.export(folder / options.target, options) for options in (coral, tx1)]
