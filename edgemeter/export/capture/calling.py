"""Wraps any module as a function from a list of tensors to a list of tensors.

The torch runtime receives this file by value, so it imports nothing of edgemeter's.
"""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

INNER = "model"  # where a FlatCall keeps the user's module


class FlatCall(nn.Module):
    """Wraps a model so that it takes positional tensors and returns a flat list of them.

    The last inputs are passed by `keywords`. `settings` are keywords that are not tensors.
    """

    def __init__(
        self, model: nn.Module, keywords: Sequence[str], settings: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.model, self.keywords, self.settings = model, list(keywords), dict(settings)

    def named_outputs(self, *inputs: Tensor) -> list[tuple[str, Tensor]]:
        """Run the model, and return each tensor in its result with a name."""
        split = len(inputs) - len(self.keywords)
        by_name = dict(zip(self.keywords, inputs[split:], strict=True))
        return list(_tensors_in(self.model(*inputs[:split], **by_name, **self.settings), ""))

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return [tensor for _, tensor in self.named_outputs(*inputs)]


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    """The tensors in a nested result, in order, with names such as logits or output_1."""
    if isinstance(value, Tensor):
        yield name or "output", value
    for key, member in _members(value):
        prefix = name or ("output" if isinstance(key, int) else "")
        yield from _tensors_in(member, f"{prefix}_{key}" if prefix else str(key))


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return []


def host_tensor(tensor: Tensor) -> Tensor:
    """The tensor detached and on the CPU, in float32 if it is floating-point."""
    return tensor.detach().to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype)


def host_module(module: nn.Module) -> nn.Module:
    """The module if it is float32 on the CPU, or else a copy that is."""
    tensors = [*module.parameters(), *module.buffers()]
    tensors += [x for each in module.modules() for x in vars(each).values() if torch.is_tensor(x)]
    if all(x.is_cpu and (x.dtype == torch.float32 or not x.is_floating_point()) for x in tensors):
        return module
    # Given to deepcopy as already copied, so that nothing is duplicated on a GPU.
    copies = {
        id(x): nn.Parameter(host_tensor(x), False)
        if isinstance(x, nn.Parameter)
        else host_tensor(x)
        for x in tensors
    }
    return copy.deepcopy(module, copies)
