"""The end of a bundle's infer.py: it opens one of the bundle's files, and answers for photos."""

import argparse
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Dict, List, Optional, Tuple

import numpy as np
from PIL import Image

from .answers import answer, shown
from .preprocessing import model_input, upright

# The lines after this section fill these in.
RUNNERS: Dict[str, Any] = {}  # by runtime, in order of preference: its class, and its format
DECODERS: Dict[str, Any] = {}  # by a detector's head
PREFERRED = ("fp16", "fp32", "mixed", "int8")


class Model:
    """One of the bundle's files, opened in the first runtime here that reads it.

    Call it with an (H, W, 3) uint8 RGB photo of any size. `answer` says what comes back.
    """

    def __init__(self, file: str = "", runtime: str = "", threads: int = 1) -> None:
        self.folder = Path(__file__).resolve().parent
        text = (self.folder / "manifest.json").read_text(encoding="utf-8")
        manifest = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
        self.spec = manifest.task or manifest.preprocessing
        self._files = [each for each in manifest.files if each.part == "total"]
        self.runtime, self.file = self._choose(Path(file).name, runtime)
        runner = RUNNERS[self.runtime][0]
        runner.threads, path = threads, str(self.folder / self.file.path)
        if self.runtime == "tensorrt":
            self._runner = runner(**self._build_options(file))
        elif self.file.weights:
            self._runner = runner(path, str(self.folder / self.file.weights.path))
        else:
            self._runner = runner(path)

    def _choose(self, name: str, wanted: str) -> Tuple[str, Any]:
        reasons = []
        for runtime, (runner, kind) in RUNNERS.items():
            is_engine = name.endswith(".engine") and runtime == "tensorrt"
            files = [
                each
                for each in self._files
                if each.format == kind and each.runtime in (None, runtime)
                if is_engine or name in ("", each.path)
                if name or runtime == "tensorrt" or each.precision != "fp16"
            ]
            if files and wanted in ("", runtime):
                try:
                    runner.version()
                except Exception as error:  # a runtime fails to load in many ways
                    reasons.append(f"{runtime}: {error}")
                    continue
                order = (*PREFERRED, *(each.precision for each in files))
                return runtime, min(files, key=lambda x: (order.index(x.precision), not x.runtime))
        why = "; ".join(reasons) or "no such file"
        raise RuntimeError(
            f"Nothing here can run {name or 'this bundle'} ({why}). "
            f"Its files are {', '.join(x.path for x in self._files)}, for {', '.join(RUNNERS)}."
        )

    def _build_options(self, given: str) -> Dict[str, Any]:
        file = self.file
        full = [
            x for x in self._files if (x.format, x.precision, x.runtime) == ("onnx", "fp32", None)
        ]
        is_old = RUNNERS["tensorrt"][0].version().number < (11,)
        source = full[0] if file.precision == "fp16" and is_old else file  # as in `bench`
        return {
            "precision": file.precision,
            "float32_nodes": file.float32_nodes,
            "order": [each.name for each in file.inputs + file.outputs],
            "path": given if given.endswith(".engine") else str(self.folder / source.path),
            "engines": str(self.folder / "engines"),
        }

    def outputs(self, *inputs: np.ndarray) -> List[np.ndarray]:
        """The outputs for inputs that are preprocessed already, both in PyTorch's layout."""
        self._runner.set_inputs(
            [
                np.ascontiguousarray(
                    x.transpose(0, 2, 3, 1) if own.layout == "nhwc" else x,
                    own.dtype if x.dtype.kind == "i" else None,
                )
                for x, own in zip(inputs, self.file.inputs)
            ]
        )
        self._runner.run()
        return [
            y.transpose(0, 3, 1, 2) if own.layout == "nhwc" else y.reshape(own.shape)
            for y, own in zip(self._runner.get_outputs(), self.file.outputs)
        ]

    def input_for(self, photo: np.ndarray) -> np.ndarray:
        own = self.file.inputs[0]
        if self.spec is None or len(self.file.inputs) > 1:
            raise RuntimeError(
                "This model was exported without its preprocessing. Give .npy files."
            )
        size = own.shape[1:3] if own.layout == "nhwc" else own.shape[2:]
        is_quantized = own.dtype == "int8"  # the runner rounds floats onto the file's grid
        return model_input(
            photo, self.spec, (1, 3, *size), "float32" if is_quantized else own.dtype
        )

    def answer(self, outputs: List[np.ndarray], photo: np.ndarray) -> Any:
        size = len(photo), photo.shape[1]
        return answer(outputs, size, self.spec, DECODERS.get(self.spec.head))

    def __call__(self, photo: np.ndarray) -> Any:
        return self.answer(self.outputs(self.input_for(photo)), photo)


def main(given: Optional[List[str]] = None) -> None:
    parser = argparse.ArgumentParser(description="Run this bundle's model on a photo.")
    parser.add_argument("photo", nargs="+", help="or one .npy file for each input of the model")
    parser.add_argument("-o", "--output", help="a picture of the answer, or an .npz of the outputs")
    parser.add_argument("--file", default="", help="one of the bundle's, or a TensorRT .engine")
    parser.add_argument("--runtime", default="", choices=list(RUNNERS))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args(given)
    is_arrays, output = arguments.photo[0].endswith(".npy"), arguments.output or ""
    if arguments.photo[1:] and not is_arrays:
        parser.error("give one photo")
    try:
        photo = None if is_arrays else upright(Image.open(arguments.photo[0]))
        model = Model(arguments.file, arguments.runtime, arguments.threads)
        if photo is None:
            outputs = model.outputs(*map(np.load, arguments.photo))
            lines, picture = shown(outputs, outputs[0], SimpleNamespace(name=None))
        else:
            outputs = model.outputs(model.input_for(photo))
            lines, picture = shown(model.answer(outputs, photo), photo, model.spec)
        text = "\n".join(lines) or "nothing was found"
        # Over SSH, Python 3.6 may have only ASCII to print with.
        print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
        if output.endswith(".npz"):
            np.savez(output, *outputs)
        elif output and not picture:
            parser.error("this task has no picture, so -o must end in .npz")
        elif output and picture:
            picture.save(output)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"Error: {error}")
