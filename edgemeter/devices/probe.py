"""Asks a device what it is and which runtimes it has."""

from collections.abc import Sequence

from edgemeter.backends.base import Backend
from edgemeter.backends.parts import ON_32_BIT_ARM
from edgemeter.backends.registry import FILE_BACKENDS
from edgemeter.devices.agent import Agent
from edgemeter.errors import EdgemeterError
from edgemeter.schemas.results import DeviceFacts


def read_facts(agent: Agent, required: Sequence[Backend] = (), only: bool = False) -> DeviceFacts:
    """A device's facts and runtimes. Raises if it lacks a `required` runtime.

    Some runtimes are slow to import, so once one for exported files is required, no other is tried.
    With `only`, none ever is.
    """
    tries_others = not only and not any(backend.format for backend in required)
    facts = agent.probe([*FILE_BACKENDS.values(), *required] if tries_others else required)
    if lacking := next((own for own in required if own.name not in facts.runtimes), None):
        bring = f", or add --bring {lacking.name}" if lacking.wheels else ""
        if facts.emulation:
            raise EdgemeterError(f"{facts.name} has no {lacking.name}. Add --bring {lacking.name}.")
        raise EdgemeterError(
            f"{facts.name} has no {lacking.name} in its Python {facts.python} "
            f"({facts.missing[lacking.name]}). Install it there, or name a Python that has it "
            f"with --python{bring}."
        )
    return facts


def no_runtime(facts: DeviceFacts) -> EdgemeterError:
    """The error for a device that can run no exported file."""
    reasons = "; ".join(f"{name}: {reason}" for name, reason in facts.missing.items())
    advice = (
        "Add --bring ncnn or --bring onnxruntime, give wheels with --runtime-wheels, or name a "
        "Python that has a runtime with --python."
    )
    return EdgemeterError(
        f"{facts.name} has no runtime for exported files in its Python {facts.python} "
        f"({reasons}). {ON_32_BIT_ARM if facts.is_32_bit_arm else advice}"
    )
