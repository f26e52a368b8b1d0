"""Tells the files that edgemeter wrote from the user's, which no command may replace."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from edgemeter.errors import EdgemeterError
from edgemeter.files import write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# How each kind of file begins. A line stays for as long as a release has written it.
_BEGINNINGS = {
    ".csv": rb"model,device,runtime,precision,part,|epoch,loss,learning_rate,seconds",
    ".html": rb"<!DOCTYPE html>.*<title>edgemeter report</title>",
    ".json": rb'{\s+"format_version": \d+,\s+"(model|answer|settings|architecture)"',
    ".md": rb"# edgemeter (report(\s+## The fastest|: details)|self-test|profile\s+## )"
    rb"|# Search\s+The \w+ search \(seed",
    ".py": rb"# Written by edgemeter\.",
    ".png": rb".*Software\0edgemeter",
    ".svg": rb".*<dc:title>edgemeter<",
    ".pdf": rb".*/Creator \(edgemeter\)",
    ".pt": rb"PK.*standing",
    ".safetensors": rb'.{8}{"__metadata__":{"edgemeter"',
    ".tex": rb"% Written by edgemeter\.",
}
_HEAD_BYTES, _MAX_PLOT_BYTES = 512, 32 << 20
# Release 1 did not sign its pictures. They are known by their names and the file beside them.
_UNSIGNED = {
    r"(.+)-(?:accuracy|blocks|latency|depth|detection)\.png": r"\1.md",
    r"(?:accuracy|genes|front)\.png": "search.json",
    r"curves\.png": "state.pt",
}


def is_own(path: Path) -> bool:
    """Whether edgemeter wrote this report, picture, checkpoint or record."""
    beginning = _BEGINNINGS.get(path.suffix.lower())
    if not beginning or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if path.suffix.lower() in (".pdf", ".svg"):  # which are signed further in
            head += file.read(_MAX_PLOT_BYTES)
    if b"Software\0Matplotlib" in head:
        found = ((re.fullmatch(name, path.name), beside) for name, beside in _UNSIGNED.items())
        return any(x and is_own(path.with_name(x.expand(beside))) for x, beside in found)
    return bool(re.match(beginning, head, re.DOTALL))


def is_own_picture(folder: str, name: str) -> bool:
    """Whether a file is a plot of edgemeter's. It is opened only if it has such a name."""
    return any(re.fullmatch(each, name) for each in _UNSIGNED) and is_own(Path(folder, name))


def require_replaceable(paths: Iterable[Path]) -> None:
    """Raise if writing these files would replace one of the user's."""
    for path in paths:
        if path.is_file() and path.stat().st_size and not is_own(path):
            raise in_the_way(path)


def in_the_way(path: Path) -> EdgemeterError:
    """The error for a file of the user's that lies where one of ours should go."""
    return EdgemeterError(
        f"Cannot write {path}: something else is there, which edgemeter did not write, and would "
        "be lost. Move it, or name another place with -o."
    )


def write_own(path: Path, content: str | bytes) -> None:
    """Write a file atomically, unless one of the user's is there."""
    require_replaceable([path])
    write_whole(path, content)


def picture_of(figure: "Figure", kind: str = "png") -> bytes:
    """A matplotlib figure as a png, svg or pdf file, signed as ours."""
    picture = io.BytesIO()
    signature = {"Software" if kind == "png" else "Creator": "edgemeter"}
    figure.savefig(picture, format=kind, metadata=signature)
    return picture.getvalue()
