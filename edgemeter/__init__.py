"""Export PyTorch models for small boards, time them there, and report the results."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgemeter.errors import EdgemeterError

if TYPE_CHECKING:
    from edgemeter.search.searching import search_models as search_models
    from edgemeter.workflows.bench import bench as bench
    from edgemeter.workflows.compare import compare as compare
    from edgemeter.workflows.export import export_model as export_model
    from edgemeter.workflows.report import report as report
    from edgemeter.workflows.run import run as run
    from edgemeter.workflows.shrink import shrink as shrink
    from edgemeter.workflows.train import train as train

# PyTorch's exporter may import onnxruntime before our runner has said the same.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that only the steps that need torch pay for it.
_MODULES = {
    "bench": "edgemeter.workflows.bench",
    "compare": "edgemeter.workflows.compare",
    "export_model": "edgemeter.workflows.export",
    "report": "edgemeter.workflows.report",
    "run": "edgemeter.workflows.run",
    "search_models": "edgemeter.search.searching",
    "shrink": "edgemeter.workflows.shrink",
    "train": "edgemeter.workflows.train",
}
__all__ = ["EdgemeterError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
