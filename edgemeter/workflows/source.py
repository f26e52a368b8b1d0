"""A loaded model with the call that an export makes of it, and what its outputs then mean."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgemeter.errors import UsageError
from edgemeter.export.capture.byte_input import with_byte_input
from edgemeter.export.capture.calling import FlatCall, host_module
from edgemeter.export.capture.onnx_source import OnnxSource
from edgemeter.export.capture.tracing import Captured, capture_module, named_outputs
from edgemeter.inference.preprocessing import normalised
from edgemeter.models.asb.config import PanopticConfig
from edgemeter.models.detectors import anchor_levels, anchored_shape, own_class_names
from edgemeter.models.examples import Examples
from edgemeter.models.loading import LoadedModel
from edgemeter.models.unwrapping import is_anchored, network_in
from edgemeter.options.export import ExportOptions
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import ModelInfo
from edgemeter.schemas.task import NO_TASK, TaskSpec
from edgemeter.tasks.classification.class_list import ClassList
from edgemeter.tasks.detection import DETECTION, heads
from edgemeter.tasks.detection.categories import COCO_NAMES
from edgemeter.tasks.registry import settle_task, task_named


class Source:
    """A model, its example inputs and its task, as one export's options settle them."""

    def __init__(self, model: LoadedModel, options: ExportOptions, progress: Progress) -> None:
        self._model, self._options, self._progress = model, options, progress
        self.info = model.info.model_copy(
            update={"name": options.name or model.info.name, "outputs": list(options.outputs or ())}
        )
        # With --outputs, the user has said which part of a detector to export.
        self._anchored = is_anchored(model.module) and not options.outputs
        self.module = model.module
        if model.module is not None and (self._anchored or not is_anchored(model.module)):
            self.module = network_in(model.module)
        self.info.unwrapped = self.module is not model.module
        given = options.example_inputs
        self.own_examples = model.examples if given is None else Examples.of(given)

        assumed = None if is_anchored(self.module) else model.task
        self.spec = settle_task(assumed, options.meaning, options.resize)
        task = task_named(self.task.name) if self.task else None
        if options.classes and not (task and (task.count_classes or task is DETECTION)):
            raise UsageError("--classes is for classification and detection. Add --task.")
        self._class_list = options.classes and ClassList.read(options.classes)
        self._file = (
            OnnxSource(Path(str(self.info.source)), self.info.outputs)
            if self.module is None
            else None
        )
        self.examples = self._examples(options.input_shapes)
        if self.spec and task is DETECTION:
            self.spec = self._as_detector(self.spec)
        elif self.spec and isinstance(config := getattr(self.module, "config", 0), PanopticConfig):
            self.spec.class_count, self.spec.input_size = config.things, self._size()

    @property
    def task(self) -> TaskSpec | None:
        return self.spec if self.spec and self.spec.name != NO_TASK else None

    def capture(self, inputs: list[np.ndarray]) -> tuple[Captured, ModelInfo]:
        """The model's graph, and its info with the parameter count and the call."""
        if not (self.spec and self.spec.uint8_input):
            return self._capture(inputs)
        captured, info = self._capture([normalised(inputs[0][0], self.spec)])
        return with_byte_input(captured, inputs[0], self.spec), info

    @property
    def inputs(self) -> list[np.ndarray]:
        """Example inputs of the files that will be written."""
        inputs = self.examples.inputs
        if not (self.spec and self.spec.uint8_input):
            return inputs
        if len(inputs) > 1 or inputs[0].dtype.kind != "f":
            raise UsageError("--uint8-input is for a model that takes one photo, as floats.")
        return [np.random.default_rng(0).integers(0, 256, (1, 3, *self._size()), np.uint8)]

    def _capture(self, inputs: list[np.ndarray]) -> tuple[Captured, ModelInfo]:
        keywords, settings = self.examples.keywords, self.examples.settings
        if self.module is None:
            assert self._file
            captured = self._file.capture(inputs, keywords)
            return captured, self.info.model_copy(update={"parameters": self._file.parameters()})
        captured = capture_module(self.module, inputs, keywords, settings, self.info.outputs)
        parameters = sum(each.numel() for each in self.module.parameters())
        call = {"parameters": parameters, "keywords": keywords, "settings": settings}
        return captured, self.info.model_copy(update=call)

    def name_classes(self, first_output: np.ndarray) -> None:
        """Give a classifier's outputs the ids of --classes."""
        count = task_named(self.task.name).count_classes if self.task else None
        if self.spec and self._class_list and count:
            self.spec.classes = self._class_list.ids(count(first_output.shape))
            self.spec.labels = self.spec.labels or self._class_list.labels(self.spec.classes)

    def _examples(self, shapes: Sequence[tuple[int, ...]]) -> Examples:
        examples, architecture = self.own_examples, self._model.architecture
        if examples is None and self._file:
            examples = Examples.seeded(self._file.input_shapes(shapes), self._file.input_types())
        elif examples is None:
            usual = [architecture.input_shape] if architecture else []
            usual = [anchored_shape(self._model.module)] if self._anchored else usual
            if not (shapes or usual):
                raise UsageError(
                    f"The input of {self.info.name} is unknown. Give it as --input-shape "
                    "1x3x224x224 or, from Python, as example_inputs."
                )
            examples = Examples.seeded(shapes or usual)
        elif self._anchored and examples.inputs[0].ndim == 3:  # torchvision takes a list of photos
            examples = replace(examples, inputs=[examples.inputs[0][None]])
        examples = examples.resized(shapes)
        if architecture:
            architecture.check_input([each.shape for each in examples.inputs])
        return examples

    def _size(self) -> tuple[int, int]:
        if len(shape := self.examples.inputs[0].shape) != 4 or shape[:2] != (1, 3):
            raise UsageError(
                f"{self.info.name} takes {'x'.join(map(str, shape))}, but this task feeds one "
                "photo. Give --input-shape 1x3xHxW."
            )
        return shape[2], shape[3]

    def _as_detector(self, spec: TaskSpec) -> TaskSpec:
        """The spec with its head, size and classes. The model ends at what the head reads."""
        size, outputs = self._size(), self._outputs()
        arrays = list(outputs.values())
        if spec.head is None:
            head = heads.recognise(arrays, size, self.info.name)
            self._progress.note(f"{self.info.name}: its outputs are those of a {head} head.")
            resize = replace(self._options.resize, head=head)
            spec = settle_task(spec, self._options.meaning, resize) or spec
        spec.input_size = size
        spec.anchors = anchor_levels(self._model.module, size) if self._anchored else []
        spec.class_count = count = heads.count_classes(arrays, spec)
        if self._class_list:
            spec.classes = self._class_list.names(count)
        spec.classes = spec.classes or own_class_names(self.module, count)
        spec.labels = None if spec.classes else COCO_NAMES.get(count)
        if len(read := list(outputs)[: heads.outputs_read(spec)]) < len(outputs):
            self.info.outputs = read
            self._file = self._file and OnnxSource(Path(str(self.info.source)), read)
        return spec

    def _outputs(self) -> dict[str, np.ndarray]:
        examples = self.examples
        if self.module is None:
            assert self._file
            return self._file.named_outputs(examples.inputs)
        call = FlatCall(
            host_module(self.module), examples.keywords, examples.settings, self.info.outputs
        )
        return named_outputs(call, examples.inputs)
