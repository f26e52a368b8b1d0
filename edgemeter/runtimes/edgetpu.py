"""Compiled TFLite files on an Edge TPU. What the compiler left over runs on the CPU."""

from functools import lru_cache
from importlib import import_module
from typing import Any, Dict

from .base import Version
from .tflite import TfliteRunner, interpreter_module

LIBRARY = "libedgetpu.so.1"


class EdgeTpuRunner(TfliteRunner):
    @staticmethod
    def version() -> Version:
        """The versions of libedgetpu and TFLite. Raises unless a chip answers the delegate."""
        _delegate()
        tflite = TfliteRunner.version()
        label = f"{_described_by_pycoral() or LIBRARY} with TFLite {tflite.label}"
        return Version(label, tflite.number)

    def _options(self) -> Dict[str, Any]:
        return {"experimental_delegates": [_delegate()]}


@lru_cache(maxsize=None)
def _delegate() -> Any:
    """The Edge TPU delegate: one for all models, so that they use the same chip."""
    module = interpreter_module()
    try:
        return getattr(module, "experimental", module).load_delegate(LIBRARY)
    except ValueError as error:
        raise RuntimeError(
            f"{LIBRARY} found no Edge TPU. Check that one is connected and idle, and that this "
            "user is in the group apex (PCIe) or plugdev (USB)"
        ) from error


def _described_by_pycoral() -> str:
    try:
        pycoral = import_module("pycoral.utils.edgetpu")
    except ImportError:
        return ""
    chips = ", ".join(f"{each['type']} {each['path']}" for each in pycoral.list_edge_tpus())
    return f"{pycoral.get_runtime_version()} ({chips})"
