"""Packs the agent into one file, whose bytes depend on its source alone."""

import io
import zipfile
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath

from edgemeter.export.infer.writing import frame_modules

PACKAGE = "edgemeter_agent"


@cache
def agent_zipapp() -> bytes:
    """`device_agents`, `runtimes` and a frame's code, as a zip archive that Python can run."""
    sources = {
        "__main__.py": f"from {PACKAGE}.device_agents.main import main\n\nmain()\n".encode(),
    }
    for name, source in frame_modules().items():
        path = PurePosixPath(PACKAGE, name)
        sources |= {f"{folder}/__init__.py": b"" for folder in path.parents[:-1]}
        sources[str(path)] = source
    for folder in ("device_agents", "runtimes"):
        for file in (files("edgemeter") / folder).iterdir():
            if file.name.endswith(".py"):
                sources[f"{PACKAGE}/{folder}/{file.name}"] = file.read_bytes()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name in sorted(sources):
            zipped.writestr(zipfile.ZipInfo(name), sources[name])  # ZipInfo's date is fixed
    return archive.getvalue()


def bootstrap_source() -> str:
    """The source of the script that starts the agent on a device, for `python -c`."""
    return (files("edgemeter") / "device_agents" / "bootstrap.py").read_text("utf-8")
