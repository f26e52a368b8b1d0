"""Wraps any module as a function from a list of tensors to a list of tensors.

The torch runtime receives this file by value, so it imports nothing of edgemeter's.
"""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode

INNER = "model"  # where a FlatCall keeps the user's module


class _Enough(Exception):
    """Ends a forward pass once every module that was asked for has returned."""


@contextmanager
def _until_enough() -> Iterator[None]:
    """Catch _Enough. The modules that it cuts short come off the tracer's stack, if it traces."""
    tracing = get_proxy_mode()
    running = tracing.tracer.module_stack if tracing else {}
    depth = len(running)
    try:
        yield
    except _Enough:
        while len(running) > depth:
            running.popitem()


class FlatCall(nn.Module):
    """Wraps a model so that it takes positional tensors and returns a flat list of them.

    The last inputs are passed by `keywords`. `settings` are keywords that are not tensors.
    `outputs`, if there are any, name the model's outputs, or its modules, whose results to return.
    """

    def __init__(
        self,
        model: nn.Module,
        keywords: Sequence[str],
        settings: Mapping[str, Any],
        outputs: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.model, self.keywords, self.settings = model, list(keywords), dict(settings)
        self.outputs = list(outputs)
        self.returned: list[str] | None = None  # the model's own outputs, once it has run

    def named_outputs(self, *inputs: Tensor) -> list[tuple[str, Tensor]]:
        """Run the model, and return each tensor in its result with a name."""
        split = len(inputs) - len(self.keywords)
        by_name = dict(zip(self.keywords, inputs[split:], strict=True)) | self.settings
        found: dict[str, list[tuple[str, Tensor]]] = {}
        with self._tapping(found), _until_enough():
            own = list(_tensors_in(self.model(*inputs[:split], **by_name), ""))
            self.returned = [name for name, _ in own]
            found |= {name: [(name, tensor)] for name, tensor in own}
        return [x for name in self.outputs for x in found.get(name, ())] if self.outputs else own

    @contextmanager
    def _tapping(self, found: dict[str, list[tuple[str, Tensor]]]) -> Iterator[None]:
        """In the block, keep the first results of the modules among `outputs`."""

        def keep(name: str, module: nn.Module, inputs: Any, result: Any) -> None:
            # Copies, since a later step may work in place.
            found.setdefault(name, [(key, x.clone()) for key, x in _tensors_in(result, name)])
            if self.returned is not None and len(found) == len(self.outputs):
                raise _Enough

        modules = dict(self.model.named_modules()) if self.outputs else {}
        with ExitStack() as hooks:
            for name in (modules.keys() & self.outputs) - {*(self.returned or ())}:
                hooks.enter_context(modules[name].register_forward_hook(partial(keep, name)))
            yield

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensor for _, tensor in self.named_outputs(*inputs))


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
    """The module in float32 on the CPU, without fake quantization: itself, or else a copy."""
    tensors = [*module.parameters(), *module.buffers()]
    tensors += [x for each in module.modules() for x in vars(each).values() if torch.is_tensor(x)]
    fakes = fake_quantizers(module)
    if not fakes and all(
        x.is_cpu and (x.dtype == torch.float32 or not x.is_floating_point()) for x in tensors
    ):
        return module
    if isinstance(module, torch.jit.ScriptModule):
        return copy.deepcopy(module).to("cpu", torch.float32)
    # Given to deepcopy as already copied, so that nothing is duplicated on a GPU.
    copies: dict[int, Any] = {id(each): nn.Identity() for each in fakes}
    for x in tensors:
        is_parameter = isinstance(x, nn.Parameter)
        copies[id(x)] = nn.Parameter(host_tensor(x), False) if is_parameter else host_tensor(x)
    return copy.deepcopy(module, copies)


def fake_quantizers(module: nn.Module) -> list[nn.Module]:
    """The observers and fake quantizers of a model that was prepared for quantization."""
    kinds = {"FakeQuantizeBase", "ObserverBase"}  # by name: torch.ao and torchao each have them
    return [x for x in module.modules() if kinds & {each.__name__ for each in type(x).__mro__}]
