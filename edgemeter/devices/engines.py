"""The host's part in TensorRT: asking for engines, naming refused nodes, and fetching engines."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import onnx

from edgemeter.devices.agent import CHUNK_BYTES, Agent, DeviceFault
from edgemeter.devices.plan import Job
from edgemeter.errors import EdgemeterError
from edgemeter.export.bundle import WHOLE_MODEL
from edgemeter.files import write_whole
from edgemeter.progress import Progress

BUILD_SECONDS = 3600.0  # a TX1 tries every kernel for every layer, on one slow core


def with_modules_named(message: str, model: Path) -> str:
    """Our nodes are named "<module>/<operator>", and PyTorch's own "/<module>/<operator>"."""
    nodes = onnx.load(model, format="protobuf", load_external_data=False).graph.node

    def named(found: re.Match[str]) -> str:
        if int(found[1]) >= len(nodes):
            return found[0]
        node = nodes[int(found[1])]
        module = node.name.rpartition("/")[0].strip("/")
        return f"{node.op_type} " + (f"in module {module}" if module else f"({found[0]})")

    return re.sub(r"node #(\d+)", named, message)


def build_engine(agent: Agent, model: Path, precision: str, float32_nodes: Sequence[str]) -> str:
    """Returns the engine's path in the device's cache. Apart from loading, which is timed."""
    recipe: dict[str, Any] = {"precision": precision, "float32_nodes": list(float32_nodes)}
    purpose, path = f"build an {precision} engine from {model}", agent.upload(model)
    try:
        reply = agent.ask("build_engine", purpose, [], BUILD_SECONDS, path=path, **recipe)
    except DeviceFault as error:
        raise DeviceFault(with_modules_named(str(error), model)) from error
    return reply.fields["path"]


def save_engines(agent: Agent, jobs: Sequence[Job], folder: Path, progress: Progress) -> None:
    """Each whole model's engine, as folder/<device>/<model>.<precision>.engine."""
    for job in jobs:
        file = next(each for each in job.files if each.part == WHOLE_MODEL)
        name = f"{_safe(job.bundle.manifest.model.name)}.{job.precision}.engine"
        destination = folder / _safe(agent.device) / name
        path = build_engine(agent, job.bundle.folder / file.path, job.precision, file.float32_nodes)
        content = _fetch(agent, path)
        try:
            write_whole(destination, content)
        except OSError as error:
            raise EdgemeterError(
                f"Cannot write {destination}: {error.strerror}. Give --save-engines another folder."
            ) from error
        progress.note(f"Saved {destination}.")


def _fetch(agent: Agent, path: str) -> bytes:
    content, total = bytearray(), 1
    while len(content) < total:
        request: dict[str, Any] = {"path": path, "offset": len(content), "size": CHUNK_BYTES}
        reply = agent.ask("read_chunk", "send an engine", **request)
        content += reply.arrays[0].tobytes()
        total = reply.fields["total"]
    return bytes(content)


def _safe(name: str) -> str:
    """One file name, and a different one for every name."""
    return re.sub(r"^\.", "%2E", quote(name, safe="@"))
