"""What a device is and has, and which target suits it."""

import re
from collections.abc import Sequence

from edgemeter.devices.agent import Agent
from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import EDGE_TPU
from edgemeter.reports.results import DeviceFacts
from edgemeter.runtimes.registry import FILE_RUNTIMES, TENSORRT
from edgemeter.runtimes.tflite import LITERT

# For each runtime: the first release that loads the host target's files, and the target before it.
OLDER_TARGETS = {"onnxruntime": ((1, 17), "jetson-tx1"), "tflite": ((2, 17), "coral")}


def read_facts(agent: Agent, required: Sequence[str] = ()) -> DeviceFacts:
    """Fails if a `required` runtime is missing. Some are slow to load, so no spare is tried."""
    names = list(required) if set(required) & set(FILE_RUNTIMES) else [*FILE_RUNTIMES, *required]
    reply = agent.ask("probe", "load its runtimes", runtimes=names).fields
    facts = DeviceFacts(name=agent.device, runtimes=reply["versions"], **reply["system"])
    facts.missing = reply["missing"]
    for runtime in required:
        if runtime not in facts.runtimes:
            raise EdgemeterError(
                f"{facts.name} has no {runtime} in its Python {facts.python} "
                f"({reply['missing'][runtime]}). Install it there, name a Python that has it "
                "with --python, or bring it with --runtime-wheels."
            )
    if not facts.runtimes:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in reply["missing"].items())
        raise EdgemeterError(
            f"{facts.name} has no runtime for exported files in its Python {facts.python} "
            f"({reasons}). Install one there, name a Python that has one with --python, "
            "or bring one with --runtime-wheels."
        )
    return facts


def target_for(facts: DeviceFacts, runtime: str) -> str:
    """The newest target whose files this one of the device's runtimes loads."""
    if runtime == EDGE_TPU:
        return "coral"
    if runtime == TENSORRT:  # any version: the host's files have rewrites that suit only a CPU
        return "jetson-tx1"
    version = facts.runtimes[runtime]
    if runtime not in OLDER_TARGETS or LITERT in version:  # LiteRT follows TensorFlow 2.17
        return "host"
    first_new, older_target = OLDER_TARGETS[runtime]
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    return "host" if release >= first_new else older_target
