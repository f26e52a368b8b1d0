"""Writes a bundle's infer.py, out of the very modules that edgemeter scores and times with."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from edgemeter.backends.registry import FILE_BACKENDS
from edgemeter.backends.targets import TARGETS
from edgemeter.files import write_whole
from edgemeter.own_files import is_own
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import INFER_SCRIPT, Bundle
from edgemeter.schemas.enums import Format
from edgemeter.tasks.detection.heads import HEADS

PREFERRED = ("edgetpu", "tensorrt", "ncnn", "tflite", "onnxruntime")
_SIBLING = re.compile(r"^from \.(\w+) import (?:\([^)]*\)|.*)\n", re.MULTILINE)
_START = '''# Written by edgemeter. Each export replaces this file, so make your changes in a copy.
"""Runs this bundle's model: python3 infer.py PHOTO, or Model()(photo) from your own program.

It needs Python 3.6, numpy, Pillow and one of the bundle's runtimes. `Model` is near the end.
"""

import os
import platform

if platform.machine() == "aarch64":  # or numpy 1.19.5 dies with "Illegal instruction"
    os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
'''
_OWN_HEAD = """
own_head = {{"__name__": "head"}}  # {path}, as it was at the export
exec({source!r}, own_head)
DECODERS[{head!r}] = lambda outputs, spec: own_head[{name!r}](outputs, tuple(spec.input_size))
"""


def write_infer_script(bundle: Bundle, progress: Progress) -> None:
    path = bundle.folder / INFER_SCRIPT
    if path.exists() and not is_own(path):
        progress.warn(f"{path} is not edgemeter's, so it stays. Move it to get the bundle's own.")
    else:
        write_whole(path, infer_script(bundle))


def infer_script(bundle: Bundle) -> str:
    manifest = bundle.manifest
    formats = {each.format for each in manifest.files}
    formats |= {Format.EDGETPU} if Format.TFLITE in formats else set()  # it may be compiled later
    readers = {x.name for x in TARGETS[manifest.target].backends if x.format in formats}
    backends = [FILE_BACKENDS[name] for name in PREFERRED if name in readers]
    sections: dict[str, str] = {}
    for each in backends:
        sections |= _with_its_imports("runtimes", each.runner.partition(":")[0])
    sections |= _with_its_imports("inference", "program")
    ending = [
        f"RUNNERS[{x.name!r}] = {x.runner.partition(':')[2]}, {str(x.format)!r}" for x in backends
    ]
    if head := manifest.task and manifest.task.head:
        ending.append(_decoder(head))
    main = 'if __name__ == "__main__":\n    main()\n'
    return "\n\n".join([_START, *sections.values(), "\n".join(ending), main])


def _with_its_imports(package: str, module: str) -> Iterator[tuple[str, str]]:
    """A module's name and source, after those of the siblings that it imports."""
    source = (files("edgemeter") / package / f"{module}.py").read_text("utf-8")
    for sibling in _SIBLING.findall(source):
        yield from _with_its_imports(package, sibling)
    yield module, f"# {'-' * 30} {package}/{module}.py\n{_SIBLING.sub('', source)}"


def _decoder(head: str) -> str:
    if head in HEADS:
        return f"DECODERS[{head!r}] = {HEADS[head].decode.__name__}"
    path, _, name = head.rpartition(":")
    source = Path(path).read_text("utf-8-sig")
    return _OWN_HEAD.format(path=ascii(Path(path).name), source=source, head=head, name=name)
