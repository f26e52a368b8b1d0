"""A bundle: the files exported from one model for one target, and their manifest."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from zipfile import BadZipFile

import numpy as np
from pydantic import Field

from edgemeter.errors import EdgemeterError
from edgemeter.files import sha256_of
from edgemeter.privacy import portable
from edgemeter.schemas.edgetpu import EdgeTpuMapping
from edgemeter.schemas.enums import Format, Precision
from edgemeter.schemas.migrations import RecordWithTask
from edgemeter.schemas.record import Record
from edgemeter.schemas.task import TaskSpec

INFER_SCRIPT = "infer.py"
INFER_MODULES = "infer_modules"  # the folder of what that script imports
MANIFEST = "manifest.json"
HEAD_MODULE = f"{INFER_MODULES}/head.py"  # a copy of the user's own head
EMPTY_FILE = "empty.int8_edgetpu.tflite"  # a compiled model that does nothing
WHOLE_MODEL = "total"


class ModelInfo(Record):
    """A model's name, origin and size, and how to load and call it again."""

    name: str  # unique in a report; any text
    # Built-in architectures only. Reports compare families within a size.
    family: str | None = None
    size: str | None = None
    trained: bool = True
    weights: str = ""  # a hash of them
    graph: str = ""  # a hash of what was captured, at this input's shape
    # MODEL and --arch, to load the PyTorch model again; None for a module passed from Python.
    source: str | None = None
    arch: str | None = None
    source_sha256: str | None = None
    weights_key: str | None = None
    allow_pickle: bool = False
    proposals: int | None = None  # of a panoptic model, where the user set them
    detections: int | None = None
    unwrapped: bool = False  # whether only the network inside a library's detector was exported
    # How the module is called: its last inputs' keywords, and keywords that are not tensors.
    keywords: list[str] = Field(default_factory=list)
    settings: dict[str, bool | int | float | str | None] = Field(default_factory=dict)
    outputs: list[str] = Field(default_factory=list)  # --outputs
    parameters: int | None = None
    macs: int | None = None

    @property
    def identity(self) -> str:
        """What tells its weights from others. Format 1 had only the rest to go by."""
        return self.weights or str((self.source_sha256, self.family, self.size, self.parameters))

    def portable(self) -> Self:
        """A copy whose paths say nothing of this machine."""
        paths = {"source": self.source, "arch": self.arch}
        return self.model_copy(update={key: path and portable(path) for key, path in paths.items()})

    @property
    def from_onnx(self) -> bool:
        """Whether the model's source is an ONNX file.

        Then its files are checked against that file, since there is no PyTorch model.
        """
        return (self.source or "").lower().endswith(".onnx")


class TensorSpec(Record):
    """The name, shape, type and layout of one input or output of a model file."""

    name: str
    shape: tuple[int, ...]
    dtype: str  # numpy's name
    # "nhwc": PyTorch's axes in the order 0, 2, 3, 1. "mat": floats, without a batch of 1.
    layout: Literal["torch", "nhwc", "mat"] = "torch"


class Part(Record):
    """The whole model or one block of it."""

    name: str  # "total", "T1", "T2", ...
    module: str  # the PyTorch module's path; "" for the whole model
    sample: str  # an .npz of input_0.. and the reference output_0.., in PyTorch's layout


class QuantizationLoss(Record):
    """What a quantized file loses against the float model, as it is told without labels."""

    loss: float  # a fraction
    measure: str
    limit: float
    frames: int
    costly_modules: dict[str, float]  # each module's share of the error
    output: str = ""  # the output, and the channels of it, that lose the most


class WeightsFile(Record):
    """The second file of a format that keeps its weights apart."""

    path: str  # relative to the bundle
    sha256: str


class ModelFile(Record):
    """A manifest's entry for one exported file: one part, in one format and precision."""

    path: str  # relative to the bundle
    part: str
    format: Format
    precision: Precision
    runtime: str | None = None  # the one runtime that it is for, in place of the general file
    sha256: str
    size_bytes: int  # with the weights' file
    weights: WeightsFile | None = None
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    parity: float  # largest error on the sample, as a share of the reference output's range
    quantization: QuantizationLoss | None = None  # quantized files of the whole model
    # A Coral's int8 files. A compiled one has the parity and loss of the file that it came from.
    edge_tpu: EdgeTpuMapping | None = None
    error_shares: dict[str, float] = Field(default_factory=dict)  # of its loss, by module
    caveats: list[str] = Field(default_factory=list)  # inputs on which it may be wrong
    fault: str | None = None  # why it must not be used, completing "The file ..."
    is_symmetric: bool = False  # in int8, with every zero point at 0, as TensorRT needs
    float32_nodes: list[str] = Field(default_factory=list)  # in an fp16 file, against overflow

    @property
    def stored(self) -> dict[str, str]:
        """The hash of each of its files, by path."""
        return {file.path: file.sha256 for file in (self, self.weights) if file}


class ProgramRuntime(Record):
    """A runtime in which infer.py can run the bundle's files."""

    name: str
    runner: str  # "module:Class" in runtimes/
    format: Format
    precisions: list[Precision]  # in order of preference
    is_accelerator: bool = False
    builds_engines: bool = False
    fp16_files_from: tuple[int, ...] = ()  # before this version it makes fp16 of the fp32 file


class Program(Record):
    """What a bundle's infer.py works with."""

    runtimes: list[ProgramRuntime]  # in order of preference
    modules: list[str]  # the Python files that it imports, relative to the bundle
    inputs: list[TensorSpec] = Field(default_factory=list)  # the model's, in PyTorch's layout


class Recipe(Record):
    """All that decided a bundle's files."""

    shared: str  # a hash of the captured model, its task, the target and the software
    calibrated: str  # a hash of the calibration frames and the int8 options, if there were any
    formats: list[Format]
    precisions: list[Precision]
    blocks: list[str]  # their modules

    def covers(self, asked: "Recipe") -> bool:
        """Whether it made every file that `asked` would make."""
        is_alike = asked.shared == self.shared and asked.calibrated in ("", self.calibrated)
        has_kinds = {*asked.formats, *asked.precisions} <= {*self.formats, *self.precisions}
        return is_alike and has_kinds and asked.blocks in ([], self.blocks)


class Manifest(RecordWithTask):
    """A bundle's table of contents: its model, target, parts and files."""

    KIND: ClassVar[str] = "bundle manifest"
    ADVICE: ClassVar[str] = "Export the model again."

    model: ModelInfo
    target: str
    task: TaskSpec | None = None
    parts: list[Part]
    files: list[ModelFile]
    # How often each rule fired on the whole model.
    rewrites: dict[str, int] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)
    module_macs: dict[str, int] = Field(default_factory=dict)  # of each innermost module
    module_operators: dict[str, list[str]] = Field(default_factory=dict)  # by their ONNX names
    program: Program | None = None  # format 1 had none, as its infer.py was one file
    recipe: Recipe | None = None  # set last, once the bundle is finished
    # Made up around a file that another tool wrote. Such a manifest is never stored.
    is_external: bool = Field(default=False, exclude=True)

    @classmethod
    def migrated(cls, fields: dict[str, Any]) -> dict[str, Any]:
        match fields:
            case {"target": "jetson-orin", "files": list(files)}:
                for file in (file for file in files if isinstance(file, dict)):
                    is_int8 = str(file.get("path")).endswith(".int8.onnx")
                    file["is_symmetric"] = is_int8
        return super().migrated(fields)

    @property
    def paths(self) -> list[str]:
        """Every file that may be the bundle's."""
        models = [path for file in self.files for path in file.stored]
        modules = self.program.modules if self.program else []
        samples = [part.sample for part in self.parts]
        return [MANIFEST, INFER_SCRIPT, EMPTY_FILE, *models, *modules, *samples]

    @property
    def scored_task(self) -> TaskSpec | None:
        """The task, unless only the preprocessing is known."""
        return self.task if self.task and self.task.has_task else None


@dataclass(frozen=True)
class Sample:
    """Example inputs and their reference outputs, stored as an .npz file."""

    inputs: list[np.ndarray]
    outputs: list[np.ndarray]

    def save(self, path: Path) -> None:
        arrays = {f"input_{index}": array for index, array in enumerate(self.inputs)}
        arrays |= {f"output_{index}": array for index, array in enumerate(self.outputs)}
        np.savez(path, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(
                inputs=[arrays[key] for key in arrays if key.startswith("input_")],
                outputs=[arrays[key] for key in arrays if key.startswith("output_")],
            )


@dataclass(frozen=True)
class Bundle:
    """A folder of exported files, with its manifest."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a bundle's manifest, and check each file against its hash."""
        if not (folder / MANIFEST).is_file():
            reason = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
            raise EdgemeterError(
                f"{folder} is not a bundle: {reason}. Make one with `edgemeter export`."
            )
        manifest = Manifest.load(folder / MANIFEST)
        for name, digest in (entry for file in manifest.files for entry in file.stored.items()):
            path = folder / name
            if not path.is_file() or sha256_of(path) != digest:
                reason = "has changed since it was verified" if path.is_file() else "is missing"
                raise EdgemeterError(f"{path} {reason}. Export the model again.")
        return cls(folder, manifest)

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the whole model's inputs, in PyTorch's layout."""
        return [array.shape for array in self.sample(WHOLE_MODEL).inputs]

    def sample(self, part: str) -> Sample:
        """The example inputs and reference outputs of the whole model or one block."""
        paths = {entry.name: entry.sample for entry in self.manifest.parts}
        try:
            return Sample.load(self.folder / paths[part])
        except (OSError, EOFError, ValueError, BadZipFile, zlib.error) as error:
            raise EdgemeterError(
                f"Cannot read the sample for {part} in {self.folder}: {error}. "
                "Export the model again."
            ) from error
