"""The backend for TFLite and LiteRT."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgemeter.backends.base import Backend, LayerRates, Processor, Rate, Release, Selection
from edgemeter.backends.parts import ModuleOf, ProfilePlan, Wheels, numpy_for
from edgemeter.backends.runnable import Runnable, files_by_precision, identity_model
from edgemeter.backends.tflite.limits_2_5 import LIMITS_2_5
from edgemeter.export.tflite.limits import TfliteLimits
from edgemeter.runtimes.base import version_number
from edgemeter.schemas.bundle import Bundle
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.results import DeviceFacts

NAME = "tflite"
_RATES_2_5 = LayerRates(Rate(0.42, 1.5, 4), winograd=Rate(0.23, 15, 12), depthwise=Rate(2.3, 0, 0))
TFLITE_2_5 = Release(NAME, (2, 5), LIMITS_2_5, _RATES_2_5)
LITERT = Release(NAME, (2, 17), TfliteLimits("LiteRT"))


def empty_model(bundles: Sequence[Bundle], scratch: Path) -> Runnable:
    from edgemeter.export.tflite.flatbuffer import FlatModel

    model = FlatModel()
    tensor = model.tensor("x", [1], np.dtype(np.float32))
    return identity_model(NAME, model.finish([tensor], [tensor]), scratch)


def plan_profile(runnable: Runnable, module_of: ModuleOf, scratch: Path) -> ProfilePlan:
    from ai_edge_litert.schema_py_generated import ModelT

    from edgemeter.export.tflite.cutting import pieces_of

    model = ModelT.InitFromPackedBuf(runnable.path.read_bytes())
    pieces = []
    modules = {}
    for number, piece in enumerate(pieces_of(model, module_of)):
        path = scratch / f"{runnable.path.stem}.{number}.tflite"
        path.write_bytes(piece.content)
        pieces.append([str(number), path, piece.inputs, piece.outputs])
        modules[str(number)] = piece.module
    return ProfilePlan(
        "tflite:TfliteProfiler",
        {"pieces": pieces, "inputs": model.subgraphs[0].inputs.tolist()},
        modules.get,
        "piece after piece, since TFLite has no clock of its own in Python",
    )


def packages(facts: DeviceFacts) -> list[str]:
    """LiteRT where it loads, and else tflite-runtime. LiteRT's tags understate its glibc."""
    is_new = version_number(facts.glibc) >= (2, 34) and version_number(facts.python) >= (3, 9)
    package = "ai-edge-litert" if is_new and not facts.is_32_bit_arm else "tflite-runtime"
    return [package, *numpy_for(facts)]


def why_bring(facts: DeviceFacts) -> str | None:
    is_old = NAME in facts.versions and facts.versions[NAME].number <= TFLITE_2_5.version
    if is_old and facts.is_arm and version_number(facts.python) >= (3, 7):
        return "newer versions have XNNPACK, whose float32 kernels need fewer instructions"
    return None


TFLITE = Backend(
    name=NAME,
    runner="tflite:TfliteRunner",
    format=Format.TFLITE,
    releases=(LITERT, TFLITE_2_5),
    precisions=(Precision.FP32, Precision.INT8),
    processor=Processor.CPU,
    select_files=lambda bundle, facts: Selection(files_by_precision(bundle, Format.TFLITE, NAME)),
    load_error=TFLITE_2_5.load_error,
    runner_options=lambda runnable: {},
    empty_model=empty_model,
    profiler=plan_profile,
    # libedgetpu works only with the TFLite that it was built against.
    wheels=Wheels(packages, why_bring, own_process=True),
)
