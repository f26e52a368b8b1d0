"""Asks a device what it is and which runtimes it has."""

from collections.abc import Sequence

from edgemeter.backends.registry import BACKENDS, FILE_BACKENDS
from edgemeter.devices.link.agent import Agent
from edgemeter.errors import EdgemeterError
from edgemeter.schemas.results import DeviceFacts


def read_facts(agent: Agent, required: Sequence[str] = ()) -> DeviceFacts:
    """A device's facts and runtimes. Raises if it lacks a `required` runtime, or has none.

    Some runtimes are slow to import, so once one for exported files is required, no other is tried.
    """
    names = list(required) if set(required) & set(FILE_BACKENDS) else [*FILE_BACKENDS, *required]
    facts = agent.probe({name: BACKENDS[name].runner for name in names})
    for runtime in required:
        if runtime not in facts.runtimes:
            raise EdgemeterError(
                f"{facts.name} has no {runtime} in its Python {facts.python} "
                f"({facts.missing[runtime]}). Install it there, name a Python that has it "
                "with --python, or bring it with --runtime-wheels."
            )
    if not facts.runtimes:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in facts.missing.items())
        raise EdgemeterError(
            f"{facts.name} has no runtime for exported files in its Python {facts.python} "
            f"({reasons}). Install one there, name a Python that has one with --python, "
            "or bring one with --runtime-wheels."
        )
    return facts
