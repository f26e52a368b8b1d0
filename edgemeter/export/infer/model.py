"""`Model`, which answers for photos and refuses what is not one."""

from pathlib import Path
from typing import Any, Dict, List, Optional

import numpy as np

from ...runtimes.tensors import Adapter
from .choosing import Choice
from .photo_files import as_photo
from .pipeline import Pipeline


class Model:
    """One of a bundle's files, opened. Call it with a photo's path, a PIL image or an array.

    What comes back is described by `decode` in tasks/TASK/decode.py. Without a task, it is the
    outputs. It reuses its buffers, so give each thread a model of its own.
    """

    def __init__(
        self,
        folder: Path,
        manifest: Any,
        choice: Choice,
        runner_class: Any,
        engine: str,
        conf: Optional[float],
        notes: List[str],
    ) -> None:
        self.folder, self.spec, self.notes = folder, manifest.task, notes
        self.file, self.runtime = choice.file, choice.runtime.name
        self.precision, self.threads = choice.precision, choice.threads
        self._inputs = manifest.program.inputs
        self.task = self.spec.output.task if self.spec else "none"
        output = self.spec and self.spec.output
        path, _, function = (getattr(output, "head", "") or "").rpartition(":")
        if path:  # the user's own, as it was at the export
            output.head = f"{folder / 'infer_modules' / 'head.py'}:{function}"
        self.names = getattr(output, "labels", None) or getattr(output, "classes", None) or []
        runner_class.threads = choice.threads
        if choice.runtime.builds_engines:
            makes_fp16 = runner_class.version().number < tuple(choice.runtime.fp16_files_from)
            runner = runner_class(**self._build_options(manifest.files, engine, makes_fp16))
        else:
            stored = filter(None, (self.file, self.file.weights))
            half = {"half": True} if choice.precision != self.file.precision else {}
            runner = runner_class(*(str(folder / entry.path) for entry in stored), **half)
        self._predict = Adapter(runner, self.file.inputs, self.file.outputs)
        self._pipeline = (
            None if self._why_no_photos() else Pipeline(runner, self.file, self.spec, conf)
        )

    def _build_options(self, files: List[Any], engine: str, makes_fp16: bool) -> Dict[str, Any]:
        file = self.file
        full = [x for x in files if (x.format, x.precision, x.runtime) == ("onnx", "fp32", None)]
        source = full[0] if file.precision == "fp16" and makes_fp16 else file
        return {
            "precision": file.precision,
            "float32_nodes": file.float32_nodes,
            "order": [tensor.name for tensor in file.inputs + file.outputs],
            "path": engine or str(self.folder / source.path),
            "engines": str(self.folder / "engines"),
        }

    def _why_no_photos(self) -> str:
        shape = self._inputs[0].shape
        if len(self._inputs) > 1 or len(shape) != 4 or shape[:2] != [1, 3]:
            return "This model's input is not one photo. Give .npy files."
        if self.spec is None or not self.spec.preprocessing.checked:
            return (
                "This model was exported without its preprocessing. Export it with --task and "
                "--mean, as in --mean imagenet, or give .npy files."
            )
        return ""

    @property
    def pipeline(self) -> Pipeline:
        """The steps from a photo to its answer. Raises if the model takes no photos."""
        if self._pipeline is None:
            raise RuntimeError(self._why_no_photos())
        return self._pipeline

    def outputs(self, *inputs: np.ndarray) -> List[np.ndarray]:
        """The outputs for inputs that are preprocessed already, both in PyTorch's layout."""
        arrays = list(map(np.asarray, inputs))
        if len(arrays) != len(self._inputs) or not all(map(_fits, arrays, self._inputs)):
            wanted, given = (
                " and ".join(f"{x.dtype} {tuple(x.shape)}" for x in side) or "nothing"
                for side in (self._inputs, arrays)
            )
            raise ValueError(f"The model takes {wanted}, but got {given}. Convert the input.")
        return self._predict([np.asarray(x, own.dtype) for x, own in zip(arrays, self._inputs)])

    def __call__(self, photo: Any) -> Any:
        return self.pipeline(as_photo(photo))


def _fits(array: np.ndarray, wanted: Any) -> bool:
    """Whether an array has the shape, and a type that means the same. Bytes are not floats."""
    dtype = np.dtype(wanted.dtype)
    is_alike = array.dtype.kind == dtype.kind and (dtype.itemsize > 1 or array.dtype == dtype)
    return is_alike and array.shape == tuple(wanted.shape)
