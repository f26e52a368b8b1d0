"""Model files that other tools wrote: their inputs, and whether a target will load them."""

from pathlib import Path

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.export.external.base import ExternalFile
from edgemeter.export.external.ncnn_file import NcnnFile
from edgemeter.export.external.onnx_file import OnnxFile
from edgemeter.export.external.tflite_file import TfliteFile

KINDS: dict[str, type[ExternalFile]] = {
    ".onnx": OnnxFile,
    ".tflite": TfliteFile,
    ".param": NcnnFile,
}


def open_external(path: Path) -> ExternalFile:
    """Read an .onnx, .tflite or .param file, choosing the format by its suffix."""
    if path.suffix.lower() not in KINDS or path.is_dir():
        raise UsageError(f"{path} is not an .onnx, .tflite or ncnn .param file. Name one that is.")
    if not path.is_file():
        raise EdgemeterError(f"There is no file {path}. Check the path.")
    return KINDS[path.suffix.lower()](path)
