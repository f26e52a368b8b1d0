"""Models by name: hf:NAME, timm:NAME and torchvision:NAME, as their libraries record them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from torch import nn

from edgemeter.errors import EdgemeterError, UsageError, first_line
from edgemeter.models.detectors import anchored_shape, anchored_task, own_class_names
from edgemeter.models.unwrapping import is_anchored
from edgemeter.quiet import quietly
from edgemeter.schemas.task import NO_TASK, TaskSpec
from edgemeter.tasks.detection.heads import preprocessing_for

_PILLOW_KERNELS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_HF_TASKS = {
    "ForImageClassification": "classification",
    "ForImageClassificationWithTeacher": "classification",
    "ForObjectDetection": "detection",
    "ForSemanticSegmentation": "segmentation",
    "ForDepthEstimation": "depth",
}


@dataclass(frozen=True)
class NamedModel:
    module: nn.Module
    task: TaskSpec
    input_shape: tuple[int, ...]


def _from_hf(transformers: Any, name: str) -> NamedModel:
    config = transformers.AutoConfig.from_pretrained(name)
    kind = next(iter(config.architectures or ()), "AutoModel")
    module = getattr(transformers, kind).from_pretrained(name)
    size, fields = _hf_preprocessing(
        transformers.AutoImageProcessor.from_pretrained(name).to_dict()
    )
    task = next((x for ending, x in _HF_TASKS.items() if kind.endswith(ending)), NO_TASK)
    if task == "depth":  # relative depth has no unit, and so no score
        is_metric = getattr(config, "depth_estimation_type", "") == "metric"
        task, fields = (task, fields | {"output_unit": "m"}) if is_metric else (NO_TASK, fields)
    if task == "detection" and config.model_type in ("detr", "yolos", "table-transformer"):
        fields = preprocessing_for("detr") | fields
    if task not in ("classification", NO_TASK):  # these are scored on the whole photo
        fields["crop"] = None
    if task in ("classification", "segmentation"):
        fields["labels"] = own_class_names(module, config.num_labels)
    return NamedModel(module, TaskSpec(name=task, **fields), (1, 3, *size))


def _hf_preprocessing(record: Mapping[str, Any]) -> tuple[tuple[int, int], dict[str, Any]]:
    """The input's size, and the fields of a TaskSpec, from an image processor's settings."""

    def sides(size: Mapping[str, int]) -> tuple[int, int]:
        shortest = size.get("shortest_edge") or 0
        return size.get("height") or shortest, size.get("width") or shortest

    size, crop = sides(record["size"]), None
    if record.get("do_center_crop"):
        size, resized = sides(record["crop_size"]), size
        crop = min(1, min(size) / min(resized))
    elif record.get("crop_pct") and min(size) < 384:  # ConvNeXt's processor stretches larger ones
        crop = record["crop_pct"]
    is_normalised = record.get("do_normalize") and record.get("image_mean")
    return size, {
        "mean": record["image_mean"] if is_normalised else (0, 0, 0),
        "std": record["image_std"] if is_normalised else (1, 1, 1),
        "crop": crop,
        "crop_rounds_down": True,
        "interpolation": _PILLOW_KERNELS.get(record.get("resample", 2), "bicubic"),
        "pixel_range": 1 if record.get("do_rescale", True) else 255,
        "colour_order": "bgr" if record.get("do_flip_channel_order") else "rgb",
    }


def _from_timm(timm: Any, name: str) -> NamedModel:
    module = timm.create_model(name, pretrained=True)
    record = timm.data.resolve_model_data_config(module)
    classes = labels = module.pretrained_cfg.get("label_names")
    if not labels and (subset := timm.data.infer_imagenet_subset(module)):
        info = timm.data.ImageNetInfo(subset)
        classes, labels = info.label_names(), info.label_descriptions()
    task = TaskSpec(
        name="classification" if module.num_classes else NO_TASK,
        mean=record["mean"],
        std=record["std"],
        crop=None if record.get("crop_mode") == "squash" else min(1, record["crop_pct"]),
        interpolation=record["interpolation"],
        classes=classes,
        labels=labels,
    )
    return NamedModel(module, task, (1, *record["input_size"]))


def _from_torchvision(torchvision: Any, name: str) -> NamedModel:
    """`name` may choose the weights, as in resnet50.IMAGENET1K_V1."""
    name, _, version = name.partition(".")
    weights = torchvision.models.get_model_weights(name)[version.upper() or "DEFAULT"]
    module, names = (
        torchvision.models.get_model(name, weights=weights),
        weights.meta.get("categories"),
    )
    if is_anchored(module):
        task = anchored_task(module).model_copy(update={"classes": names})
        return NamedModel(module, task, anchored_shape(module))
    record = weights.transforms()
    kind = {"ImageClassification": "classification", "SemanticSegmentation": "segmentation"}
    if type(record).__name__ not in kind:
        raise UsageError(
            f"torchvision:{name} has steps that cannot be traced. Of torchvision's models, "
            "edgemeter takes classifiers, semantic segmentation, SSD, SSDLite and RetinaNet."
        )
    side = getattr(record, "crop_size", record.resize_size)[0]
    task = TaskSpec(
        name=kind[type(record).__name__],
        mean=record.mean,
        std=record.std,
        crop=min(1, side / record.resize_size[0]) if hasattr(record, "crop_size") else None,
        interpolation=record.interpolation.value,
        labels=names,
    )
    return NamedModel(module, task, (1, 3, side, side))


# By prefix: the package, and how a model comes out of it.
HUBS: dict[str, tuple[str, Callable[[Any, str], NamedModel]]] = {
    "hf": ("transformers", _from_hf),
    "timm": ("timm", _from_timm),
    "torchvision": ("torchvision", _from_torchvision),
}


def load_named(prefix: str, name: str) -> NamedModel:
    """Fetch a model with its library, which keeps it in its own cache."""
    package, load = HUBS[prefix]
    try:
        with quietly():
            return load(import_module(package), name)
    except UsageError:
        raise
    except ImportError as error:
        missing = package if (error.name or "").startswith(package) else f"{package} timm"
        raise EdgemeterError(
            f"{prefix}:{name} needs a library that does not load: {first_line(error)} "
            f"Install it with `pip install {missing}`."
        ) from error
    except Exception as error:  # each library has errors of its own
        raise EdgemeterError(
            f"{package} could not load {name}: {first_line(error)} Check the name, and that this "
            "machine reaches the library's hub."
        ) from error
