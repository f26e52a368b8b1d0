"""Writes a bundle's infer.py, and copies of the modules that edgemeter scores and times with."""

import ast
import posixpath
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from edgemeter.schemas.bundle import (
    HEAD_MODULE,
    INFER_MODULES,
    INFER_SCRIPT,
    Program,
    ProgramRuntime,
    Sample,
    TensorSpec,
)
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.detection.own_head import head_file
from edgemeter.tasks.registry import TASKS

_FRAME = "export/infer/frame.py"
_PIPELINE = "export/infer/pipeline.py"


def write_program(
    folder: Path, task: TaskSpec | None, runtimes: Sequence[ProgramRuntime], sample: Sample
) -> Program:
    """Put infer.py and what it imports into a bundle that is being written."""
    roots = [
        "export/infer/command.py",
        *(f"runtimes/{runtime.runner.partition(':')[0]}.py" for runtime in runtimes),
    ]
    if task and task.has_task:
        roots += [f"tasks/{task.name}/{name}.py" for name in ("decode", "show")]
    sources = _with_imports(roots)
    if task and (head := head_file(task)):
        sources[Path(HEAD_MODULE).name] = head.read_bytes()
    for name, source in sources.items():
        (path := folder / INFER_MODULES / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    (folder / INFER_SCRIPT).write_bytes(_read("export/infer/script.py")[0])
    return Program(
        runtimes=list(runtimes),
        modules=[f"{INFER_MODULES}/{name}" for name in sorted(sources)],
        inputs=[
            TensorSpec(name=f"input_{at}", shape=array.shape, dtype=array.dtype.name)
            for at, array in enumerate(sample.inputs)
        ],
    )


def frame_modules() -> dict[str, bytes]:
    """The sources that the agent needs to time any task's whole frame, by path in the package."""
    return _with_imports([_FRAME, *(f"tasks/{name}/decode.py" for name in TASKS)])


def pipeline_modules(task: TaskSpec) -> dict[str, bytes]:
    """The sources that lie between a photo and its answer, by path in the package."""
    return _with_imports([_PIPELINE, f"tasks/{task.name}/decode.py"])


def _with_imports(roots: Sequence[str]) -> dict[str, bytes]:
    """The sources of some modules, and of all that they import by relative imports."""
    sources, waiting = {}, list(roots)
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imported = _read(name)
            waiting += imported
    return sources


@cache
def _read(name: str) -> tuple[bytes, list[str]]:
    """A module's source, and the paths of the modules that it imports by relative imports."""
    package = files("edgemeter")
    source, imported = package.joinpath(name).read_bytes(), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level and node.module:
            relative = "../" * node.level + node.module.replace(".", "/")
            path = posixpath.normpath(f"{name}/{relative}")
            is_folder = package.joinpath(path).is_dir()
            imported += [f"{path}/{x.name}.py" for x in node.names] if is_folder else [f"{path}.py"]
    return source, imported
