"""What a device is and has, and which target suits it."""

import re
from collections.abc import Sequence
from pathlib import Path

from edgemeter.devices.agent import Agent, start_agent
from edgemeter.errors import EdgemeterError
from edgemeter.progress import SILENT, Progress
from edgemeter.reports.results import DeviceFacts
from edgemeter.runtimes.registry import FILE_RUNTIMES

# The first onnxruntime that loads the host target's opset 20 and IR 9.
OLDEST_HOST_ONNXRUNTIME = (1, 17)


def probe_device(
    name: str,
    *,
    python: str | None = None,
    ssh_config: Path | None = None,
    progress: Progress = SILENT,
) -> DeviceFacts:
    progress.step(f"Connecting to {name}")
    with start_agent(name, python, ssh_config) as agent:
        return read_facts(agent)


def read_facts(agent: Agent, required: Sequence[str] = ()) -> DeviceFacts:
    """Fails if a `required` runtime is missing. torch is slow to load, so only then is it tried."""
    names = list(dict.fromkeys([*FILE_RUNTIMES, *required]))
    reply = agent.ask("probe", "load its runtimes", runtimes=names).fields
    facts = DeviceFacts(name=agent.device, runtimes=reply["versions"], **reply["system"])
    for runtime in required:
        if runtime not in facts.runtimes:
            raise EdgemeterError(
                f"{facts.name} has no {runtime} in its Python {facts.python} "
                f"({reply['missing'][runtime]}). Install it there, or name a Python that has it "
                "with --python."
            )
    return facts


def target_for(facts: DeviceFacts) -> str:
    """The newest target whose files the device's runtimes load."""
    if version := facts.runtimes.get("onnxruntime"):
        release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        return "host" if release >= OLDEST_HOST_ONNXRUNTIME else "jetson-tx1"
    if "tflite" in facts.runtimes:
        return "coral"
    raise EdgemeterError(
        f"{facts.name} has no runtime for exported files in its Python {facts.python} (looked for "
        f"{', '.join(FILE_RUNTIMES)}). Install one there, or name a Python that has one with "
        "--python."
    )
