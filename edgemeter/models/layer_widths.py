"""Giving a network's layers tensors of other widths, as pruning leaves them."""

from collections.abc import Mapping

from torch import Tensor, nn


def take_tensors(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Put `tensors` in place of those with their names. They are shared, not copied."""
    for key, tensor in tensors.items():
        path, _, name = key.rpartition(".")
        layer = network.get_submodule(path)
        old = getattr(layer, name)
        new = tensor.to(old)
        if isinstance(old, nn.Parameter):
            new = nn.Parameter(new, old.requires_grad)
        setattr(layer, name, new)
        if name == "weight" and new.shape != old.shape:
            _follow_weight(layer, new.shape)


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.out_channels


def _follow_weight(layer: nn.Module, shape: tuple[int, ...]) -> None:
    """Update a layer's size attributes to match its weight's new shape."""
    match layer:
        case nn.Conv2d():
            layer.groups = shape[0] if is_depthwise(layer) else layer.groups
            layer.out_channels, layer.in_channels = shape[0], shape[1] * layer.groups
        case nn.ConvTranspose2d():
            layer.in_channels, layer.out_channels = shape[0], shape[1] * layer.groups
        case nn.Linear():
            layer.out_features, layer.in_features = shape
        case nn.BatchNorm1d() | nn.BatchNorm2d():
            layer.num_features = shape[0]
        case nn.GroupNorm():
            layer.num_channels = shape[0]
        case nn.LayerNorm():
            layer.normalized_shape = tuple(shape)
