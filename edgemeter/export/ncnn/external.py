"""Reads and checks an ncnn .param file that another tool wrote, with the .bin file beside it."""

from pathlib import Path

from edgemeter.export.external_file import ExternalFile, Input
from edgemeter.export.ncnn.limits import NcnnLimits
from edgemeter.export.ncnn.param_file import Layer, find_problems, read_layers
from edgemeter.export.problems import Problem
from edgemeter.runtimes.ncnn import NcnnRunner
from edgemeter.schemas.enums import Format, Precision


class NcnnFile(ExternalFile):
    FORMAT = Format.NCNN

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._layers = read_layers(path.read_text("utf-8-sig", "replace"))
        except ValueError as error:
            raise self._damaged("it does not start as one, or lacks some layers") from error
        self.weights = path.with_suffix(".bin")
        self.inputs = [_input(layer) for layer in self._layers if layer.kind == "Input"]
        convolutions = (layer for layer in self._layers if layer.kind.startswith("Convolution"))
        has_scales = any(layer.settings.get(8) for layer in convolutions)
        self.precision = Precision.INT8 if has_scales else Precision.FP32

    def beyond(self, limits: NcnnLimits) -> list[Problem]:
        absent = Problem("the file is missing", "Weights", str(self.weights))
        is_there = self.weights and self.weights.is_file()
        return [*([] if is_there else [absent]), *find_problems(self._layers, limits)]

    def load_here(self) -> None:
        NcnnRunner(str(self.path), str(self.weights)).close()


def _input(layer: Layer) -> Input:
    """The input that a layer declares. Its shape is a hint, which most converters leave out."""
    lengths = (layer.settings.get(key, 0) for key in (2, 11, 1, 0))
    shape = tuple(length for length in lengths if isinstance(length, int) and length)
    return Input(layer.name, shape or None, "float32")
